#include "node/status.h"

#include <nlohmann/json.hpp>

namespace headrace::node {
namespace {

struct Figure {
  std::string name;
  std::string help;
  uint64_t value = 0;
  bool is_counter = true;
};

std::vector<Figure> figures_of(const Site& site, const BlockCache::Usage& usage,
                               const HttpServer::Counters& http) {
  const Counters& c = site.counters;
  return {
      {"capacity_bytes", "What the cache may hold", site.capacity_bytes(), false},
      {"memory_bytes", "Cached in memory", usage.memory_bytes, false},
      {"disk_bytes", "Cached on the disk", usage.disk_bytes, false},
      {"blocks", "Blocks in the cache", usage.blocks, false},
      {"connections", "Open connections", http.connections, false},
      {"requests", "HTTP requests", http.requests},
      {"bad_requests", "Requests that passed a limit, or were not HTTP", http.refused},
      {"refusals", "Requests that a key, a grant, a quota or a rule forbade", c.refusals},
      {"served_bytes", "Read by clients", c.served_bytes},
      {"hit_bytes", "Read by clients, and cached already", c.hit_bytes},
      {"origin_bytes", "Fetched from origins", c.origin_bytes},
      {"peer_bytes", "Fetched from nodes of this zone", c.peer_bytes},
      {"cross_zone_bytes", "Fetched from nodes and origins in other zones", c.cross_zone_bytes},
      {"handed_over_bytes", "Handed to the nodes that they now belong to", c.handed_over_bytes},
      {"spread_reads", "Reads sent on to other copies", c.spread_reads},
      {"evicted_blocks", "Blocks evicted", usage.evicted},
      {"damaged_blocks", "Blocks that failed their checksums", usage.damaged},
      {"failed_fetches", "Fetches that failed", c.failed_fetches},
      {"preempted_fetches", "Fetches broken off for urgent work", c.preempted_fetches},
      {"decoded_items", "Images and clips decoded for loaders", c.decoded_items},
      {"decoded_bytes", "Their results", c.decoded_bytes},
      {"decode_microseconds", "The workers' CPU time", c.decode_microseconds},
      {"declined_decodes", "Items left to their loaders", c.declined_decodes},
      {"failed_decodes", "Workers that crashed or took too long", c.failed_decodes},
      {"decode_held_bytes", "Memory for items and results", c.decode_held_bytes, false},
      {"s3_requests", "Requests to the S3 gateway", c.s3_requests},
      {"webhdfs_requests", "Requests to the WebHDFS gateway", c.webhdfs_requests},
      {"nfs_requests", "Calls to the NFS gateway", c.nfs_requests},
      {"gateway_received_bytes", "Bodies that clients have sent to the gateways",
       c.gateway_received_bytes},
      {"gateway_sent_bytes", "Files' bytes that clients have asked of the gateways",
       c.gateway_sent_bytes},
  };
}

Json describe(const cluster::Member& member, std::string_view state, const Json& stats) {
  Json node = cluster::as_json(member);
  node.erase("draining");
  node["state"] = state;
  node.update(stats);
  return node;
}

void add_accounts(const Site& site, std::vector<Metric>& metrics) {
  db::Rows rows;
  try {
    site.catalog.read([&](db::Transaction& t) {
      rows = t.query(R"(SELECT i.id, i.tenant, i.kind, p.moved_bytes, p.read_bytes, p.byte_hours
                        FROM intents i JOIN progress p ON p.intent = i.id
                        WHERE i.ended_ms = 0 AND p.node = $1)",
                     {site.self.id});
    });
  } catch (const Error&) {
    return;
  }
  size_t column = 3;
  for (const auto& [name, help] : {std::pair{"moved_bytes", "Fetched here for a live intent"},
                                   {"read_bytes", "Held here for a live intent, and later read"},
                                   {"byte_hours", "Held here for a live intent, times the time"}}) {
    Metric& metric =
        metrics.emplace_back(Metric{fmt::format("headrace_node_intent_{}_total", name), help});
    for (const db::Row& row : rows)
      metric.samples.push_back(
          {{{"intent", row.text(0)}, {"tenant", row.text(1)}, {"kind", row.text(2)}},
           row.number(column)});
    ++column;
  }
}

// The catalog adds the dead, and everyone's figures, unless it has or gains a `problem`.
std::map<std::string, Json> nodes_of(const Site& site, const cluster::View& view,
                                     std::string& problem) {
  std::map<std::string, Json> nodes;
  for (const cluster::Member& member : view.members())
    nodes[member.id] = describe(member, member.is_draining ? "draining" : "up", Json::object());
  try {
    db::Rows rows;
    if (problem.empty())
      site.catalog.read(
          [&](db::Transaction& t) { rows = t.query("SELECT id, member, stats FROM nodes"); });
    for (const db::Row& row : rows) {
      if (!nodes.contains(row.text(0)))
        nodes[row.text(0)] =
            describe(cluster::read_member(parse_stored(row.text(1))), "dead", Json::object());
      nodes[row.text(0)].update(Json::parse(row.text(2)));
    }
  } catch (const Error& failure) {
    problem = failure.what();
  }
  return nodes;
}

}  // namespace

Json stats_of(Site& site, const HttpServer::Counters& http) {
  const BlockCache::Usage usage = site.cache.usage();
  Json stats = {{"tenant_bytes", usage.tenant_bytes}};
  for (const Figure& figure : figures_of(site, usage, http)) stats[figure.name] = figure.value;
  return stats;
}

Json status_of(Site& site, const HttpServer::Counters& http, const Tenant& tenant) {
  const auto known = site.snapshot();
  std::string problem = site.catalog_problem();
  std::map<std::string, Json> nodes = nodes_of(site, *known->view, problem);
  nodes[site.self.id].update(stats_of(site, http));
  Json result = {{"node", site.self.id},      {"catalog", {{"up", problem.empty()}}},
                 {"nodes", Json::array()},    {"zones", Json::object()},
                 {"tenants", Json::object()}, {"intents", Json::object()}};
  if (tenant.is_admin)
    result["catalog"].update({{"name", site.catalog.name()}, {"problem", problem}});
  const auto add = [](Json& total, const std::string& key, uint64_t more) {
    total[key] = (total.contains(key) ? total[key].get<uint64_t>() : 0) + more;
  };
  for (auto& [id, node] : nodes) {
    const Json by_tenant = node.value("tenant_bytes", Json::object());
    node.erase("tenant_bytes");
    result["nodes"].push_back(node);
    if (node.value("state", "dead") == "dead") continue;
    Json& zone = result["zones"][node["zone"].get<std::string>()];
    add(zone, "nodes", 1);
    for (const char* key : {"capacity_bytes", "memory_bytes", "disk_bytes", "served_bytes",
                            "hit_bytes", "origin_bytes", "cross_zone_bytes"}) {
      add(zone, key, node.value(key, uint64_t{0}));
    }
    for (const auto& [name, bytes] : by_tenant.items()) {
      if (tenant.is_admin || name == tenant.name)
        add(result["tenants"][name], "cached_bytes", bytes.get<uint64_t>());
    }
  }
  for (const auto& [id, record] : known->intents) {
    if (tenant.is_admin || record->tenant == tenant.name)
      add(result["intents"], std::string(name_of(record->state)), 1);
  }
  return result;
}

std::vector<Metric> metrics_of(Site& site, const HttpServer::Counters& http) {
  const BlockCache::Usage usage = site.cache.usage();
  const auto known = site.snapshot();
  const bool is_catalog_up = site.catalog_problem().empty();
  std::vector<Figure> figures = figures_of(site, usage, http);
  figures.push_back({"catalog_up", "Whether the catalog answers", is_catalog_up ? 1U : 0U, false});
  figures.push_back(
      {"members", "Living nodes, as this one sees them", known->view->members().size(), false});
  std::vector<Metric> metrics;
  metrics.reserve(figures.size());
  for (const Figure& figure : figures) {
    metrics.push_back(
        {fmt::format("headrace_node_{}{}", figure.name, figure.is_counter ? "_total" : ""),
         figure.help,
         {{.value = static_cast<double>(figure.value)}}});
  }
  Metric cached{"headrace_node_tenant_bytes", "Cached here for a tenant"};
  for (const auto& [name, bytes] : usage.tenant_bytes)
    cached.samples.push_back({{{"tenant", name}}, static_cast<double>(bytes)});
  metrics.push_back(std::move(cached));
  std::map<std::map<std::string, std::string>, double> counts;
  for (const auto& [id, record] : known->intents)
    ++counts[{{"tenant", record->tenant}, {"state", std::string(name_of(record->state))}}];
  Metric intents{"headrace_intents", "Live intents in the cluster"};
  for (const auto& [labels, count] : counts) intents.samples.push_back({labels, count});
  metrics.push_back(std::move(intents));
  if (is_catalog_up) add_accounts(site, metrics);
  return metrics;
}

}  // namespace headrace::node
