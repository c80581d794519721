#include "loader/recipe_file.h"

#include "base/text.h"

namespace headrace {
namespace {

// A URL has no links, so "../x" beside a remote recipe is resolved as text.
std::string place_beside(Place folder, std::string_view path) {
  while (folder.is_remote() && (path.starts_with("./") || path.starts_with("../"))) {
    if (path.starts_with("../")) folder = folder.parent();
    path.remove_prefix(path.find('/') + 1);
  }
  return folder.is_remote() && path == "." ? folder.typed() : (folder / path).typed();
}

Place place_of(const std::string& path, const Opener& opener, const Place& folder) {
  const bool stands_alone = has_scheme(path) || path.starts_with('/') || path.starts_with("~/");
  return opener(stands_alone ? path : place_beside(folder, path));
}

DocumentList read_list(const Place& place, const ListFile& file, const Recipe& recipe) {
  try {
    return DocumentList::parse(place.read(kLargestListBytes), place.key);
  } catch (const Error& problem) {
    throw Error(problem.code(), "{}: source {}: {}", recipe.origin, quote(file.source),
                problem.what())
        .with_hint(problem.hint());
  }
}

Recipe completed(Recipe recipe, const Opener& opener, const Place& folder) {
  for (auto& entry : recipe.paths) entry.second = place_of(entry.second, opener, folder).typed();
  for (const ListFile& file : std::exchange(recipe.list_files, {})) {
    const DocumentList list = read_list(place_of(file.path, opener, folder), file, recipe);
    Filter& filter = recipe.curriculum.sources.at(file.source).filter;
    if (file.is_included)
      filter.include = list;
    else if (list.size() > 0)
      filter.exclude = list;
  }
  return recipe;
}

}  // namespace

Recipe load_recipe(const Opener& opener, const std::string& typed) {
  const Place place = opener(typed);
  return completed(parse_toml_recipe(place.read(kLargestRecipeBytes), place.key), opener,
                   place.parent());
}

Recipe recipe_from_json(const Opener& opener, std::string_view text) {
  return completed(parse_json_recipe(text, "the recipe"), opener, opener("."));
}

}  // namespace headrace
