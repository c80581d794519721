// The keys of a recipe that come with media. These throw as the rest of its reader does.
#pragma once

#include "plan/recipe.h"

namespace headrace {

// That of a recipe which names none.
Packing usual_packing(const Field& root);

// `shuffle` must have its packing.
void read_bucket_keys(const Field& root, Shuffle& shuffle);

// Refuses what has no meaning when each sample is a row.
void refuse_lengths(const Field& root);

// `recipe` must have its shuffle.
void read_media(const Field& root, Recipe& recipe);

}  // namespace headrace
