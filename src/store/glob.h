// Finds the files that a path, a folder or a pattern stands for.
#pragma once

#include <vector>

#include "store/local_tree.h"
#include "store/place.h"

namespace headrace {

// `*`, `?` and `[...]` match within a name, and `**` any folders. A key that exists as typed is not
// a pattern. A folder stands for all the files below it, sorted by name at each level. Names that
// start with a dot must be spelled out, and `__pycache__` folders are passed over.
std::vector<ObjectInfo> find_files(const Place& pattern);

// The files and folders that the wildcards in `pattern` match. With kKeep, no match lies behind a
// link that is below `fixed_folder`.
std::vector<ObjectInfo> find_matches(const Place& pattern, Links links);

// The folder before the first wildcard, if there is a wildcard.
std::optional<Place> fixed_folder(const Place& pattern);

}  // namespace headrace
