// A store that fails on cue.
#pragma once

#include <functional>
#include <memory>

#include "store/place.h"

namespace headrace {

// Called before each "read", "append", "commit" and "remove", from any thread. It may throw.
using Fault = std::function<void(std::string_view operation, const std::string& key)>;

// Local paths, behind `fault`.
Opener faulty_opener(Fault fault);

}  // namespace headrace
