#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/places.h"
#include "cli/terminal.h"

namespace headrace {
namespace {

using Table = std::vector<std::vector<std::string>>;

double ratio(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

Json describe_source(Explainer& run, uint32_t number, std::optional<uint64_t> steps) {
  const std::string& name = run.sources()[number]->name();
  const SourceFacts& facts = run.run().sources.at(name);
  Plan& plan = run.plan();
  Json source = {{"name", name},
                 {"place", facts.place},
                 {"documents", facts.documents},
                 {"tokens", facts.tokens},
                 {"share", ratio(plan.stages().front().shares[number], kWhole)},
                 {"epochs", nullptr}};
  if (steps) source["epochs"] = plan.epochs_before(number, *steps);
  return source;
}

int inspect_recipe(const Context& context, const PlaceArguments& arguments) {
  Explainer run = open_run(context, arguments);
  const Recipe& recipe = run.recipe();
  const std::optional<uint64_t> steps = steps_of(run.plan(), recipe);
  Json result = {{"kind", "recipe"},
                 {"seed", recipe.shuffle.seed},
                 {"packing", name_of(recipe.shuffle.packing)},
                 {"seq_len", recipe.curriculum.seq_len},
                 {"global_batch", recipe.curriculum.global_batch},
                 {"phases", recipe.curriculum.phases.size()},
                 {"steps", steps ? Json(*steps) : Json()}};
  Table table = {{"source", "documents", "tokens", "first share", "epochs", "place"}};
  for (uint32_t number = 0; number < run.sources().size(); ++number) {
    const Json source = describe_source(run, number, steps);
    table.push_back(
        {source["name"], format_count(source["documents"]), format_count(source["tokens"]),
         fmt::format("{:.2f}%", 100 * source["share"].get<double>()),
         steps ? fmt::format("{:.2f}", source["epochs"].get<double>()) : "-", source["place"]});
    result["sources"].push_back(source);
  }
  if (context.json) {
    print_json(result);
    return 0;
  }
  fmt::print("{} of {} x {} tokens, {} packing, seed {}, {}\n\n",
             steps ? counted(*steps, "step") : "Endless steps",
             format_count(recipe.curriculum.global_batch), format_count(recipe.curriculum.seq_len),
             name_of(recipe.shuffle.packing), recipe.shuffle.seed,
             counted(recipe.curriculum.phases.size(), "later phase"));
  print_table(table);
  return 0;
}

}  // namespace

int run_inspect(const Context& context, const PlaceArguments& arguments) {
  if (names_checkpoints(context, arguments)) return inspect_checkpoint(context, arguments);
  if (names_recipe(context, arguments)) return inspect_recipe(context, arguments);
  return inspect_dataset(context, arguments);
}

}  // namespace headrace
