#include "cli/places.h"

#include "base/text.h"
#include "checkpoint/catalog.h"

namespace headrace {

bool names_recipe(const Context& context, const PlaceArguments& arguments) {
  const Place place = context.opener(arguments.place);
  const bool recipe = lower_case(place.name()).ends_with(".toml");
  if (!recipe && arguments.state)
    throw Error(Code::kUsage, "--state goes with a recipe, a .toml file");
  return recipe;
}

bool names_checkpoints(const Context& context, const PlaceArguments& arguments) {
  if (names_recipe(context, arguments) && !arguments.step && !arguments.all) return false;
  bool found = false;
  try {
    const Place place = context.opener(arguments.place);
    // Copies for evaluation have no commit records.
    found = checkpoint::has_checkpoints(place) ||
            (!(place / kManifestName).stat() && place.stat().value_or(ObjectInfo()).is_folder &&
             !checkpoint::list_checkpoints(place).empty());
  } catch (const Error& error) {
    // Keys that may read a dataset need not be allowed to look for other names. If the store has
    // failed, reading the dataset will say so.
    if (error.code() == Code::kCancelled || arguments.step || arguments.all) throw;
  }
  if (!found && (arguments.step || arguments.all)) {
    throw Error(Code::kUsage, "{} goes with checkpoints, and {} has none",
                arguments.step ? "--step" : "--all", quote(arguments.place));
  }
  return found;
}

Explainer open_run(const Context& context, const PlaceArguments& arguments) {
  OpenRecipe recipe(context.opener, load_recipe(context.opener, arguments.place));
  std::optional<State> state;
  if (arguments.state) {
    const Place file = context.opener(*arguments.state);
    state = decode_state(file.read(kLargestStateBytes), file.key);
  }
  return {std::move(recipe), state};
}

}  // namespace headrace
