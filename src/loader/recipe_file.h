// Reads a recipe, and the lists of documents that it names.
#pragma once

#include "plan/recipe.h"
#include "store/place.h"

namespace headrace {

// The paths of the result are absolute.
Recipe load_recipe(const Opener& opener, const std::string& typed);
Recipe recipe_from_json(const Opener& opener, std::string_view text);

}  // namespace headrace
