#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "audit/preview.h"
#include "base/settings.h"
#include "base/text.h"
#include "cli/places.h"
#include "cli/terminal.h"

namespace headrace {
namespace {

using Table = std::vector<std::vector<std::string>>;

std::string percent(const Json& share) { return fmt::format("{:.2f}%", 100 * share.get<double>()); }
std::string decimal(const Json& value) {
  return value.is_null() ? "-" : fmt::format("{:.2f}", value.get<double>());
}

void print_phase(const Json& phase, const Json& result) {
  const bool is_by_samples = result["packing"] == "sample";
  fmt::print("\nFrom step {}: {} of {} {}, {} full{}\n", format_count(phase["from_step"]),
             counted(phase["steps"], "step"), format_count(phase["global_batch"]),
             is_by_samples ? "samples" : fmt::format("x {} tokens", format_count(phase["seq_len"])),
             percent(phase["fill"]), phase["endless"] == true ? ", and so on" : "");
  Table table = {{"source", is_by_samples ? "samples" : "tokens", "share", "epochs", "rows full"}};
  for (const auto& entry : phase["sources"].items()) {
    const Json& source = entry.value();
    table.push_back({entry.key(), format_count(source["tokens"]), percent(source["share"]),
                     decimal(source["epochs"]), percent(source["fill"])});
  }
  print_table(table);
  std::vector<std::string> shapes;
  for (const Json& shape : phase.value("shapes", Json::array())) {
    shapes.push_back(fmt::format("{} x {} ({:.0f}%)", shape["rows"].dump(), shape["seq_len"].dump(),
                                 100 * shape["share"].get<double>()));
  }
  if (!shapes.empty() && !is_by_samples) fmt::print("Shapes: {}\n", fmt::join(shapes, ", "));
  fmt::print("Bandwidth: {}/s at {:g} s a step, {}/s of it remote\n",
             format_size(phase["bytes_per_second"]), result["step_seconds"].get<double>(),
             format_size(phase["remote_bytes_per_second"]));
  if (is_by_samples) return;
  fmt::print("Open windows, for memory or the cache: {} on each of {}\n",
             format_size(phase["rank_window_bytes"]), counted(result["world_size"], "rank"));
}

void print_preview(const Json& result) {
  fmt::print("{}{}, {} packing, seed {}, method {:.16}\n\n",
             result["steps"].is_null() ? "Endless steps" : counted(result["steps"], "step"),
             result["skipped_steps"] > 0
                 ? fmt::format(" ({} skipped)", format_count(result["skipped_steps"]))
                 : "",
             result["packing"].get<std::string>(), result["seed"].dump(),
             result["method"]["digest"].get<std::string>());
  Table table = {{"source", "documents", "tokens", "epochs", "place"}};
  for (const Json& source : result["sources"]) {
    table.push_back({source["name"], format_count(source["documents"]),
                     format_count(source["tokens"]), decimal(source["epochs"]), source["place"]});
  }
  for (auto& row : table) {
    if (result["packing"] == "sample") row.erase(row.begin() + 2);
  }
  print_table(table);
  for (const Json& phase : result["phases"]) print_phase(phase, result);
  if (result["cache_bytes"] > 0) {
    fmt::print("\nA cache of {} on each host fetches the repeated sources only once.\n",
               format_size(result["cache_bytes"]));
  }
  if (!result["warnings"].empty()) fmt::print("\n");
  for (const Json& warning : result["warnings"])
    fmt::print("warning: {}\n", warning["message"].get<std::string>());
}

int inspect_recipe(const Context& context, const InspectArguments& arguments) {
  PreviewOptions options;
  if (arguments.world_size) {
    const uint64_t size = parse_count("--world-size", *arguments.world_size);
    if (size == 0 || size > kLargestBatch)
      throw Error(Code::kUsage, "--world-size must be from 1 to {}", kLargestBatch);
    options.world_size = static_cast<uint32_t>(size);
  }
  if (arguments.step_time) options.step_time = parse_duration("--step-time", *arguments.step_time);
  if (options.step_time <= Duration::zero())
    throw Error(Code::kUsage, "--step-time must be more than 0");
  Explainer run = open_run(context, arguments.place);
  const Json result = preview(run, options);
  if (context.json)
    print_json(result);
  else
    print_preview(result);
  return 0;
}

}  // namespace

int run_inspect(const Context& context, const InspectArguments& arguments) {
  const bool is_recipe = names_recipe(context, arguments.place);
  if (!is_recipe && (arguments.world_size || arguments.step_time)) {
    throw Error(Code::kUsage, "--world-size and --step-time go with a recipe, a .toml file");
  }
  if (names_checkpoints(context, arguments.place))
    return inspect_checkpoint(context, arguments.place);
  return is_recipe ? inspect_recipe(context, arguments) : inspect_dataset(context, arguments.place);
}

}  // namespace headrace
