#include <nlohmann/json.hpp>
#include <set>

#include "cli/cluster_commands.h"

namespace headrace {
namespace {

void print_nodes(const Json& nodes) {
  std::vector<std::vector<std::string>> table{{"node", "zone", "url", "state", "cached", "of",
                                               "served", "hits", "from origins", "from zones"}};
  std::set<std::string> origins;
  for (const Json& node : nodes) {
    const auto figure = [&node](const char* key) { return node.value(key, uint64_t{0}); };
    const uint64_t served = figure("served_bytes");
    table.push_back({node["id"], node["zone"], node["url"], node["state"],
                     format_size(figure("memory_bytes") + figure("disk_bytes")),
                     format_size(figure("capacity_bytes")), format_size(served),
                     served == 0 ? "-" : fmt::format("{}%", 100 * figure("hit_bytes") / served),
                     format_size(figure("origin_bytes")), format_size(figure("cross_zone_bytes"))});
    for (const Json& origin : node["origins"]) {
      const std::string zone = origin["zone"];
      origins.insert(printable(origin["place"].get<std::string>()) +
                     (zone.empty() ? "" : ", in zone " + zone));
    }
  }
  std::ranges::sort(table.begin() + 1, table.end(), {},
                    [](const auto& row) { return std::tie(row[1], row[0]); });
  print_table(table);
  fmt::print("\n");
  for (const std::string& origin : origins) fmt::print("origin   {}\n", origin);
}

}  // namespace

int run_status(const Context& context) {
  const Field answer = connect(context)->ask("GET", "/v1/status");
  const Json& status = answer.json();
  if (context.json) {
    print_json(status);
    return 0;
  }
  print_nodes(status["nodes"]);
  for (const auto& [name, tenant] : status["tenants"].items()) {
    if (const uint64_t bytes = tenant["cached_bytes"]; bytes > 0)
      fmt::print("tenant   {} has {} cached\n", printable(name), format_size(bytes));
  }
  for (const auto& [state, count] : status["intents"].items())
    fmt::print("intents  {} {}\n", count.get<uint64_t>(), printable(state));
  const Json& catalog = status["catalog"];
  fmt::print("catalog  {}\n",
             printable(catalog["up"] == true ? catalog.value("name", "up")
                                             : "down: " + catalog.value("problem", "reads go on")));
  return 0;
}

int run_drain(const Context& context, const ClusterArguments& arguments) {
  const auto client = connect(context);
  const std::string& id = arguments.first;
  client->ask("POST", fmt::format("/v1/nodes/{}/drain", percent_encode(id)));
  const auto is_there = [&] {
    try {
      const Field answer = client->ask("GET", "/v1/members");
      return std::ranges::any_of(answer["nodes"].json(),
                                 [&id](const Json& node) { return node["id"] == id; });
    } catch (const Error& problem) {
      if (problem.code() != Code::kIo) throw;
      return false;  // It was the last.
    }
  };
  const bool waits = arguments.flags.contains("wait");
  while (waits && is_there()) sleep_interruptibly(std::chrono::milliseconds(250));
  ProgressBar("", context.quiet)
      .note(fmt::format("The node {} {}.", printable(id),
                        waits ? "has left" : "hands its blocks over, and then exits"));
  if (context.json) print_json({{"node", id}, {"state", waits ? "gone" : "draining"}});
  return 0;
}

}  // namespace headrace
