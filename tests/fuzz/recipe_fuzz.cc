// Any recipe: one that is accepted must flatten into stages, and survive being saved.
#include "fuzz.h"
#include "plan/stages.h"

void headrace::fuzz(std::string_view input) {
  if (input.starts_with('0')) {  // A list of documents, which a recipe may name.
    const DocumentList list = DocumentList::parse(input, "input");
    for (const Interval& run : list.runs())
      require(list.contains(run.begin) && !list.contains(run.end));
    return;
  }
  const Recipe recipe = input.starts_with('{') ? parse_json_recipe(input, "input")
                                               : parse_toml_recipe(input, "input");
  std::map<std::string, SourceFacts> facts;
  for (const auto& source : recipe.paths) facts[source.first] = {.documents = 1, .tokens = 1};
  const Run run = start_run(recipe, facts);
  require(flatten(run).front().first_step == 0);
  try {
    require(decode_state(encode_state(run, 0), "state").run.edits[0].curriculum ==
            recipe.curriculum);
  } catch (const Error&) {
    require(false);
  }
}
