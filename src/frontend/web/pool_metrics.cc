#include "frontend/web/pool_metrics.h"

#include <array>
#include <nlohmann/json.hpp>

namespace headrace::web {
namespace {

struct Column {
  const char* key;
  const char* name;
  const char* help;
};

constexpr std::array<Column, 6> kColumns{{
    {"unreadable", "headrace_pool_unreadable_objects", "With too few shards to be read"},
    {"degraded", "headrace_pool_degraded_objects", "That lack a shard"},
    {"misplaced", "headrace_pool_misplaced_objects", "That have yet to move"},
    {"stored_bytes", "headrace_pool_stored_bytes", "With copies and parity"},
    {"members", "headrace_pool_members", "Members"},
    {"members_up", "headrace_pool_members_up", "Members that this node can reach"},
}};

}  // namespace

std::vector<Metric> pool_metrics(const Json& finding) {
  std::vector<Metric> metrics;
  metrics.reserve(kColumns.size() + 2);
  bool are_all_known = finding.contains("rows");
  if (are_all_known) {
    const Json& pools = finding["rows"];
    are_all_known =
        std::ranges::all_of(pools, [](const Json& one) { return one.contains("name"); });
    for (const Column& column : kColumns) {
      metrics.push_back({column.name, column.help});
      for (const Json& pool : pools) {
        if (!pool.contains("name")) continue;
        metrics.back().samples.push_back({{{"volume", pool["volume"].get<std::string>()},
                                           {"pool", pool["name"].get<std::string>()}},
                                          pool[column.key].get<double>()});
      }
    }
    metrics.push_back({"headrace_pools_age_seconds",
                       "Since they were examined",
                       {{.value = finding["age_seconds"].get<double>()}}});
  }
  metrics.push_back({"headrace_pools_known",
                     "Whether every volume could be examined",
                     {{.value = are_all_known ? 1.0 : 0.0}}});
  return metrics;
}

}  // namespace headrace::web
