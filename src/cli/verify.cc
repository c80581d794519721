#include "dataset/verify.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/places.h"
#include "cli/terminal.h"
#include "store/read_ahead.h"

namespace headrace {
namespace {

Json verify_dataset(const Context& context, const std::shared_ptr<const Dataset>& dataset) {
  ProgressBar bar("Verifying", context.quiet);
  const Verdict verdict =
      verify(dataset, [&](uint64_t done, uint64_t total) { bar.update(done, total); });
  bar.clear();
  const std::string place = printable(dataset->place().key);
  for (const std::string& problem : verdict.problems) print_error(problem, "");
  if (!context.json && !verdict.problems.empty()) {
    fmt::print("{}: damaged: {}\n", place, counted(verdict.problems.size(), "problem"));
  } else if (!context.json && dataset->has_checksums()) {
    fmt::print("{}: ok: {} match their checksums\n", place, format_size(verdict.bytes));
  } else if (!context.json) {
    fmt::print(
        "{}: the index is in order, but a bare Megatron pair or MDS folder has no checksums, so "
        "its tokens cannot be checked; `headrace index` adds them\n",
        place);
  }
  return {{"place", dataset->place().key},
          {"ok", verdict.problems.empty()},
          {"checksums", dataset->has_checksums()},
          {"bytes", verdict.bytes},
          {"problems", verdict.problems}};
}

}  // namespace

int run_verify(const Context& context, const PlaceArguments& arguments) {
  if (names_checkpoints(context, arguments)) return verify_checkpoints(context, arguments);
  Context reading = context;
  reading.opener = with_read_ahead(context.opener);
  Json result = {{"ok", true}};
  if (names_recipe(reading, arguments)) {
    const Explainer run = open_run(reading, arguments);
    for (const auto& source : run.sources()) {
      if (!run.recipe().paths.contains(source->name())) continue;
      const Json verdict = verify_dataset(reading, source->dataset());
      if (verdict["ok"] == false) result["ok"] = false;
      result["sources"][source->name()] = verdict;
    }
  } else {
    result = verify_dataset(
        reading, std::make_shared<const Dataset>(reading.opener(arguments.place), reading.opener));
  }
  if (reading.json) print_json(result);
  return result["ok"] == true ? 0 : 1;
}

}  // namespace headrace
