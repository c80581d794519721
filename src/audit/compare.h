// What differs between two runs.
#pragma once

#include "loader/explain.h"

namespace headrace {

// Has `same`, the `settings` and `effects` that differ, and `first_step`: the first at which the
// batches were found to, or null. Steps are sampled, so a rare difference shows in `settings`
// alone.
Json compare(Explainer& run, Explainer& other);

}  // namespace headrace
