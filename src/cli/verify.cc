#include "dataset/verify.h"

#include <nlohmann/json.hpp>

#include "audit/compare.h"
#include "audit/gate.h"
#include "base/settings.h"
#include "base/text.h"
#include "cache/cached_store.h"
#include "cli/media.h"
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

GateOptions gate_options(const VerifyArguments& arguments) {
  GateOptions options;
  if (arguments.steps) options.steps = parse_count("--steps", *arguments.steps);
  if (options.steps == 0 || options.steps > kMostRows)
    throw Error(Code::kUsage, "--steps must be from 1 to 2^56");
  if (arguments.timed) options.timed = parse_duration("--time", *arguments.timed);
  if (arguments.least_throughput)
    options.least_tokens_per_second = parse_count("--min-throughput", *arguments.least_throughput);
  return options;
}

void print_comparison(const Json& comparison) {
  const std::string other = printable(comparison["recipe"].get<std::string>());
  if (comparison["same"] == true) {
    fmt::print("\nIt is the same run as {}.\n", other);
    return;
  }
  const Json& step = comparison["first_step"];
  fmt::print("\nAgainst {}: {}.\n", other,
             step.is_null() ? "no step that was sampled differs"
                            : "the batches differ from step " + step.dump());
  std::vector<std::vector<std::string>> table = {{"", "this", "other"}};
  for (const char* part : {"settings", "effects"}) {
    for (const Json& one : comparison[part]) {
      const auto text = [](const Json& value) { return value.is_null() ? "-" : dump_json(value); };
      table.push_back({one["key"], text(one["this"]), text(one["other"])});
    }
  }
  print_table(table);
}

Json verify_sources(const Context& reading, const VerifyArguments& arguments) {
  Json verdicts = Json::object();
  const Explainer run = open_run(reading, arguments.place);
  for (const auto& source : run.sources()) {
    if (!run.recipe().paths.contains(source->name())) continue;
    verdicts[source->name()] =
        source->is_media()
            ? verify_and_report(reading, source->media()->dataset(), arguments.decodes)
            : verify_dataset(reading, source->dataset());
  }
  return verdicts;
}

// The checksums are read past the cache, which could hide damage; the loaders read through it.
Json verify_recipe(const Context& reading, const Context& cached,
                   const VerifyArguments& arguments) {
  const GateOptions options = gate_options(arguments);
  Explainer run = open_run(cached, arguments.place);
  std::optional<Explainer> other;
  if (arguments.against) other.emplace(open_run(cached, {.place = *arguments.against}));
  Json result = {
      {"sources", arguments.skips_checksums ? Json::object() : verify_sources(reading, arguments)},
      {"checks", Json::array()}};
  const Json& sources = result["sources"];
  result["ok"] =
      std::ranges::all_of(sources, [](const Json& verdict) { return verdict["ok"] == true; });
  if (result["ok"] == false) return result;
  std::vector<Check> checks = run_checks(run, loaders_of(cached.opener, run.recipe()), options);
  if (other) result["against"] = compare(run, *other);
  if (arguments.expects_same) {
    const bool is_same = result["against"]["same"];
    checks.push_back(
        {"same", is_same, is_same ? "as the other recipe" : "the other recipe differs"});
  }
  for (const Check& check : checks) {
    result["checks"].push_back(
        {{"name", check.name}, {"ok", check.is_ok}, {"detail", check.detail}});
    if (!check.is_ok) result["ok"] = false;
    if (!cached.json)
      fmt::print("{:<12}{:<8}{}\n", check.name, check.is_ok ? "ok" : "FAILED", check.detail);
  }
  if (other && !cached.json) print_comparison(result["against"]);
  return result;
}

}  // namespace

int run_verify(const Context& context, const VerifyArguments& arguments,
               const CacheSettings& cache) {
  const bool is_recipe = names_recipe(context, arguments.place);
  if (!is_recipe && (arguments.against || arguments.steps || arguments.timed ||
                     arguments.least_throughput || arguments.skips_checksums)) {
    throw Error(Code::kUsage, "the options for checking a recipe go with a .toml file");
  }
  if (names_checkpoints(context, arguments.place))
    return verify_checkpoints(context, arguments.place);
  Context reading = context;
  reading.opener = with_read_ahead(context.opener);
  Json result;
  if (is_recipe) {
    Context cached = context;
    cached.opener = with_cache(context.opener, cache);
    result = verify_recipe(reading, cached, arguments);
  } else if (const auto media = open_media(context.opener(arguments.place.place), context.opener)) {
    result = verify_and_report(context, *media, arguments.decodes);
  } else if (arguments.decodes) {
    throw Error(Code::kUsage, "--decode goes with media, and {} is no media dataset",
                quote(arguments.place.place));
  } else {
    result = verify_dataset(reading, std::make_shared<const Dataset>(
                                         reading.opener(arguments.place.place), reading.opener));
  }
  if (context.json) print_json(result);
  return result["ok"] == true ? 0 : 1;
}

}  // namespace headrace
