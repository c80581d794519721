// The method record: all that decides a run's batches, as an experiment's write-up should quote it.
#pragma once

#include "loader/sources.h"

namespace headrace {

// Its `digest` is equal for runs with equal data, seeds, edits and skips, wherever their files lie.
Json method_of(const OpenRecipe& recipe, const Run& run);

}  // namespace headrace
