// The files that reading a place takes.
#pragma once

#include <map>

#include "store/place.h"

namespace headrace {

// By their typed places.
using FileSet = std::map<std::string, std::pair<std::shared_ptr<Store>, ObjectInfo>>;

// Of a file, a folder, a pattern, a Megatron pair, or a dataset with the pairs or media that it
// indexes elsewhere. Only places that are `wanted` are looked into.
FileSet find_file_set(const Opener& opener, const Place& place,
                      const std::function<bool(const Place&)>& wanted);

}  // namespace headrace
