// Turns what a user typed into a place in a store.
#pragma once

#include "store/place.h"

namespace headrace {

// Takes paths, with `~`, and `file://` URLs. The places of one opener share their stores' limits;
// a forked child must make an opener of its own.
Opener make_opener();

}  // namespace headrace
