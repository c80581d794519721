// Finds the files that a path, a folder or a pattern stands for.
#pragma once

#include <vector>

#include "store/place.h"

namespace headrace {

// `*`, `?` and `[...]` match within a name, and `**` any folders. A key that exists as typed is not
// a pattern. A folder stands for all the files below it, sorted by name at each level. Names that
// start with a dot must be spelled out, and `__pycache__` folders are passed over.
std::vector<ObjectInfo> find_files(const Place& pattern);

}  // namespace headrace
