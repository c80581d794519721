// Copying and removing in volumes for a library's caller: no patterns or reports, and the first
// failure is thrown.
#pragma once

#include "store/place.h"

namespace headrace {

// One file. It is cloned if it can be.
void copy_one(const Place& from, const Place& to);

// A file, a link, or a folder with all that it holds. No link is followed.
void remove_tree(const Place& top);

}  // namespace headrace
