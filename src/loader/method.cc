#include "loader/method.h"

#include <nlohmann/json.hpp>

#include "base/checksum.h"

namespace headrace {

Json method_of(const OpenRecipe& recipe, const Run& run) {
  Json method = describe_run(run);
  method["pad_id"] = recipe.recipe().pad_id.value_or(run.pad_id);
  method["order_version"] = kOrderVersion;
  method["digest"] = digest_of(dump_json(method));

  method["headrace"] = HEADRACE_VERSION;
  method["recipe"] = recipe.recipe().origin;
  method["steps"] = recipe.recipe().steps ? Json(*recipe.recipe().steps) : Json();
  method["on_error"] = recipe.recipe().error_budget ? "skip" : "fail";
  for (const auto& source : recipe.sources_of(run)) {
    Json& entry = method["sources"][source->name()];
    entry["place"] = run.sources.at(source->name()).place;
    if (!recipe.recipe().paths.contains(source->name())) continue;
    const auto dataset = source->dataset();
    entry["checksums"] = dataset->has_checksums();
    if (const auto& tokenizer = dataset->manifest().tokenizer)
      entry["tokenizer_name"] = tokenizer->name;
  }
  return method;
}

}  // namespace headrace
