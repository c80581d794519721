// Turns what a user typed into a place in a store.
#pragma once

#include "store/place.h"

namespace headrace {

// Takes paths, with `~`, and `file://` URLs. The places of one opener share their stores' limits;
// a forked child must make an opener of its own.
Opener make_opener();

// The same, with the volumes of `catalog` in place of those of the default one, unless it is empty.
Opener make_opener_with(std::string catalog);

}  // namespace headrace
