// Copies to memory that nobody will read soon.
#pragma once

#include "base/integers.h"

namespace headrace {

// Like memcpy, but around the processor's caches where it can: the target's lines are not read
// first, and nothing is evicted for them. memcpy does that only for one very long copy.
void bulk_copy(char* to, const char* from, size_t bytes);

}  // namespace headrace
