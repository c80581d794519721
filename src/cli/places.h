// What the commands that take a dataset or a recipe share.
#pragma once

#include "cli/commands.h"
#include "loader/explain.h"

namespace headrace {

// Whether the place is a .toml file. Refuses --state for any other.
bool names_recipe(const Context& context, const PlaceArguments& arguments);

// Whether the place has checkpoints. Refuses --step and --all for any other.
bool names_checkpoints(const Context& context, const PlaceArguments& arguments);

Explainer open_run(const Context& context, const PlaceArguments& arguments);

}  // namespace headrace
