// What a recipe's author may not have meant.
#pragma once

#include "loader/explain.h"

namespace headrace {

// A list of objects with a `kind` and a `message`. `previewed` is the rest of the run's preview.
Json warnings_about(Explainer& run, const Json& previewed);

}  // namespace headrace
