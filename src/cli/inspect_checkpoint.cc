#include <nlohmann/json.hpp>

#include "base/text.h"
#include "checkpoint/catalog.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace headrace {
namespace {

using Table = std::vector<std::vector<std::string>>;

struct Totals {
  uint64_t tensors = 0;
  uint64_t values = 0;
  uint64_t bytes = 0;
};

Json describe(const checkpoint::Manifest& manifest, const checkpoint::Entry& entry) {
  if (!entry.is_tensor()) return {{"name", entry.name}, {"value", Json::parse(entry.value)}};
  Json result = {{"name", entry.name},
                 {"dtype", entry.dtype.name},
                 {"shape", entry.shape},
                 {"parts", manifest.layouts[entry.layout].chunk_count()}};
  if (!entry.same_as.empty()) result["same_as"] = entry.same_as;
  return result;
}

std::string summarize(const checkpoint::Manifest& manifest, const checkpoint::Entry& entry) {
  constexpr size_t kLongestValue = 60;
  if (!entry.is_tensor()) {
    return entry.value.substr(0, kLongestValue) + (entry.value.size() > kLongestValue ? "..." : "");
  }
  const std::string kind =
      fmt::format("{} {}", entry.dtype.name, checkpoint::format_shape(entry.shape));
  if (!entry.same_as.empty()) return fmt::format("{}, tied to {}", kind, entry.same_as);
  return fmt::format("{} in {}", kind,
                     counted(manifest.layouts[entry.layout].chunk_count(), "part"));
}

}  // namespace

int inspect_checkpoint(const Context& context, const PlaceArguments& arguments) {
  const auto opened =
      checkpoint::open_checkpoint(context.opener(arguments.place), arguments.step, std::nullopt);
  const checkpoint::Manifest& manifest = opened->manifest();
  std::map<std::string, Totals> keys;
  uint64_t tensors = 0;
  for (const checkpoint::Entry& entry : manifest.entries) {
    Totals& totals = keys[entry.name.substr(0, entry.name.find('.'))];
    ++(entry.is_tensor() ? totals.tensors : totals.values);
    tensors += entry.is_tensor() ? 1 : 0;
    if (entry.is_tensor() && entry.same_as.empty()) totals.bytes += entry.bytes();
  }
  if (context.json) {
    Json result = {{"kind", "checkpoint"},
                   {"path", opened->folder().typed()},
                   {"step", manifest.step},
                   {"saved_at", static_cast<double>(manifest.saved_ms) / 1000},
                   {"world_size", manifest.world_size},
                   {"tensors", tensors},
                   {"bytes", manifest.bytes()},
                   {"keys", Json::object()},
                   {"entries", Json::array()}};
    for (const auto& [key, totals] : keys) {
      result["keys"][key] = {
          {"tensors", totals.tensors}, {"values", totals.values}, {"bytes", totals.bytes}};
    }
    for (const checkpoint::Entry& entry : manifest.entries) {
      result["entries"].push_back(describe(manifest, entry));
    }
    print_json(result);
    return 0;
  }
  print_table(
      {{"kind", "checkpoint"},
       {"path", opened->folder().typed()},
       {"step", std::to_string(manifest.step)},
       {"saved", fmt::format("{}, by {}", format_time(manifest.saved_ms),
                             counted(manifest.world_size, "rank"))},
       {"tensors", fmt::format("{} ({})", format_count(tensors), format_size(manifest.bytes()))}});
  fmt::print("\n");
  Table table = {{"key", "tensors", "values", "size"}};
  for (const auto& [key, totals] : keys) {
    table.push_back({key, format_count(totals.tensors), format_count(totals.values),
                     format_size(totals.bytes)});
  }
  if (arguments.all) {
    table = {{"name", "content"}};
    for (const checkpoint::Entry& entry : manifest.entries) {
      table.push_back({entry.name, summarize(manifest, entry)});
    }
  }
  print_table(table);
  return 0;
}

}  // namespace headrace
