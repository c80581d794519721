#include <nlohmann/json.hpp>

#include "cli/volume_target.h"
#include "volume/partitioning.h"

namespace headrace {
namespace {

using volume::Range;

volume::Tables tables_of(const Context& context, const ClusterArguments& arguments) {
  const volume::Catalog catalog = catalog_of(context);
  return catalog.tables_of(catalog.get(volume_name_of(arguments.first)));
}

std::string_view name_of(Range::State state) {
  if (state == Range::State::kAnnounced) return "announced";
  return state == Range::State::kOpen ? "open" : "full";
}

Json servers_as_json(const volume::PartitionMap& map) {
  Json servers = Json::array();
  for (const volume::Server& server : map.servers) {
    const size_t number = servers.size();
    servers.push_back(
        {{"number", number},
         {"database", server.database->name()},
         {"used_bytes", server.database->is_sqlite() ? Json() : Json(used_bytes(server))},
         {"capacity_bytes", server.capacity_bytes == 0 ? Json() : Json(server.capacity_bytes)},
         {"prepared", map.federation ? map.federation->count_prepared(number) : 0}});
  }
  return servers;
}

Json ranges_as_json(const volume::Tables& tables, const volume::PartitionMap& map) {
  Json ranges = Json::array();
  for (const Range& range : map.ranges) {
    const int64_t drawn = tables.get([&](volume::Scope& scope) {
      return scope.range(range.number).query("SELECT next_id FROM @counter").at(0).integer(0);
    });
    ranges.push_back({{"number", range.number},
                      {"first", range.first},
                      {"server", range.server},
                      {"state", name_of(range.state)},
                      {"ids", drawn}});
  }
  return ranges;
}

int show(const Context& context, const volume::Tables& tables) {
  const volume::PartitionMap& map = tables.map();
  const Json servers = servers_as_json(map);
  const Json ranges = ranges_as_json(tables, map);
  if (context.json) {
    print_json({{"split_at", map.split_at == 0 ? Json() : Json(map.split_at)},
                {"servers", servers},
                {"ranges", ranges}});
    return 0;
  }
  const auto size = [](const Json& bytes) {
    return bytes.is_null() ? "-" : format_size(bytes.get<uint64_t>());
  };
  std::vector<std::vector<std::string>> rows = {
      {"RANGE", "STATE", "IDS", "SERVER", "USED", "CAPACITY", "DATABASE"}};
  for (const Json& range : ranges) {
    const Json& server = servers.at(range["server"].get<size_t>());
    rows.push_back({range["number"].dump(), range["state"].get<std::string>(),
                    format_count(range["ids"].get<uint64_t>()), server["number"].dump(),
                    size(server["used_bytes"]), size(server["capacity_bytes"]),
                    printable(server["database"].get<std::string>())});
  }
  print_table(rows);
  if (map.split_at != 0)
    note(context, fmt::format("A range is full at {} ids.", format_count(map.split_at)));
  return 0;
}

}  // namespace

int run_partition_add(const Context& context, const ClusterArguments& arguments) {
  const auto capacity = value_of(arguments, "capacity");
  const uint64_t bytes = capacity ? parse_size(*capacity) : volume::kDefaultCapacityBytes;
  const volume::Tables tables = tables_of(context, arguments);
  const size_t number = add_server(tables, arguments.second, bytes);
  open_ranges(tables);
  const volume::PartitionMap& map = tables.map();
  const std::string& name = map.servers[number].database->name();
  const size_t range = map.home_of(number)->number;
  if (context.json) {
    print_json({{"server", number}, {"database", name}, {"range", range}});
  } else {
    note(context, fmt::format("Added {} to {} as server {}, with range {}.", name, tables.name(),
                              number, range));
  }
  return 0;
}

int run_partition_list(const Context& context, const ClusterArguments& arguments) {
  return show(context, tables_of(context, arguments));
}

int run_partition_set(const Context& context, const ClusterArguments& arguments) {
  const auto split_at = value_of(arguments, "split_at");
  const auto server = value_of(arguments, "server");
  const auto capacity = value_of(arguments, "capacity");
  if (server.has_value() != capacity.has_value() || (!split_at && !server))
    throw Error(Code::kUsage, "give --split-at, or --server with --capacity");
  const uint64_t ids = split_at ? parse_count("--split-at", *split_at) : 0;
  const size_t number = server ? parse_count("--server", *server) : 0;
  const uint64_t bytes = capacity ? parse_size(*capacity) : 0;
  const volume::Tables tables = tables_of(context, arguments);
  if (server) set_capacity(tables, number, bytes);
  if (split_at) set_split_at(tables, ids);
  return show(context, tables);
}

}  // namespace headrace
