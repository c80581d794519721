// Finds the store itself, for what only some stores can do.
#pragma once

#include "store/store.h"

namespace headrace {

// What is behind the caches, meters and nodes that forward to it. `store` keeps it alive.
Store& innermost(Store& store);

}  // namespace headrace
