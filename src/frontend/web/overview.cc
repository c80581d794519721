#include "frontend/web/overview.h"

#include <nlohmann/json.hpp>

#include "frontend/web/pool_metrics.h"
#include "node/accounts.h"
#include "node/jobs.h"
#include "node/json_reply.h"
#include "node/status.h"

namespace headrace::web {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr size_t kMostNodes = 100;
constexpr size_t kMostZones = 50;
constexpr size_t kMostIntents = 50;
constexpr size_t kMostEnded = 10;
// An intent has a row in the catalog for each node, so a large cluster lists fewer.
constexpr size_t kProgressRows = 20'000;
constexpr size_t kFewestIntents = 10;

// Reading a node's figures costs the catalog a row, and this node some parsing.
Duration pause_for(size_t nodes, Duration for_each) {
  return std::max<Duration>(seconds(2), static_cast<int64_t>(nodes) * for_each);
}

// None if its figures are not known, or are a dead node's last.
std::optional<History::Reading> reading_of(const Json& node) {
  if (node.value("state", "dead") == "dead" || !node.contains("served_bytes")) return std::nullopt;
  const auto figure = [&node](const char* key) { return node.value(key, uint64_t{0}); };
  return History::Reading{node["zone"],
                          figure("memory_bytes") + figure("disk_bytes"),
                          figure("capacity_bytes"),
                          {figure("served_bytes"), figure("hit_bytes"), figure("origin_bytes")}};
}

// Of one node, or of several.
struct Sum {
  size_t up = 0;
  size_t draining = 0;
  size_t dead = 0;
  History::Reading figures;
  uint64_t cross_zone_bytes = 0;

  void add(const Json& node) {
    const std::string state = node.value("state", "dead");
    up += state == "up" ? 1 : 0;
    draining += state == "draining" ? 1 : 0;
    dead += state == "dead" ? 1 : 0;
    const auto reading = reading_of(node);
    if (!reading) return;
    figures.cached_bytes += reading->cached_bytes;
    figures.capacity_bytes += reading->capacity_bytes;
    figures.traffic.served_bytes += reading->traffic.served_bytes;
    figures.traffic.hit_bytes += reading->traffic.hit_bytes;
    figures.traffic.origin_bytes += reading->traffic.origin_bytes;
    cross_zone_bytes += node.value("cross_zone_bytes", uint64_t{0});
  }

  Json describe() const {
    return {{"up", up},
            {"draining", draining},
            {"dead", dead},
            {"cached_bytes", figures.cached_bytes},
            {"capacity_bytes", figures.capacity_bytes},
            {"served_bytes", figures.traffic.served_bytes},
            {"hit_bytes", figures.traffic.hit_bytes},
            {"origin_bytes", figures.traffic.origin_bytes},
            {"cross_zone_bytes", cross_zone_bytes}};
  }
};

Json zones_of(const Json& nodes) {
  std::map<std::string, Sum> zones;
  for (const Json& node : nodes) zones[node.value("zone", "")].add(node);
  Json rows = Json::array();
  for (const bool with_dead : {true, false}) {
    for (const auto& [name, sum] : zones) {
      if ((sum.dead > 0) != with_dead || rows.size() == kMostZones) continue;
      rows.emplace_back(sum.describe())["name"] = name;
    }
  }
  return {{"total", zones.size()}, {"rows", std::move(rows)}};
}

// The dead come first, and then those that drain.
Json nodes_of(const Json& nodes, const std::string& zone) {
  std::multimap<std::pair<std::string, std::string>, const Json*> chosen;
  Sum all;
  for (const Json& node : nodes) {
    if (!zone.empty() && node.value("zone", "") != zone) continue;
    chosen.emplace(std::pair(node.value("state", "dead"), node.value("zone", "")), &node);
    all.add(node);
  }
  Json rows = Json::array();
  for (const auto& [order, node] : chosen) {
    if (rows.size() == kMostNodes) break;
    Sum own;
    own.add(*node);
    Json& row = rows.emplace_back(own.describe());
    for (const char* count : {"up", "draining", "dead"}) row.erase(count);
    for (const char* key : {"id", "url", "zone", "state"}) row[key] = node->value(key, "");
  }
  return {{"total", chosen.size()}, {"sum", all.describe()}, {"rows", std::move(rows)}};
}

Json as_json(const std::vector<History::Point>& points) {
  const auto whole_ms = [](Duration time) { return static_cast<double>(time / milliseconds(1)); };
  const Clock::time_point now = Clock::now();
  Json rows = Json::array();
  for (const History::Point& point : points) {
    rows.push_back({{"age_seconds", whole_ms(duration_cast<Duration>(now - point.end)) / 1000},
                    {"seconds", whole_ms(point.length) / 1000},
                    {"cached_bytes", point.cached_bytes},
                    {"capacity_bytes", point.capacity_bytes},
                    {"served_bytes", point.traffic.served_bytes},
                    {"hit_bytes", point.traffic.hit_bytes},
                    {"origin_bytes", point.traffic.origin_bytes}});
  }
  return rows;
}

size_t span_named(const std::string& name) {
  constexpr std::array<std::string_view, History::kSpans.size()> kNames{"10m", "1h", "1d"};
  const auto span = static_cast<size_t>(std::ranges::find(kNames, name) - kNames.begin());
  if (span < kNames.size()) return span;
  if (name.empty()) return 0;
  throw Error(Code::kUsage, "span must be 10m, 1h or 1d");
}

void add_work(const node::Site& site, const node::Tenant& tenant, size_t nodes, Json& result) {
  const size_t most = std::clamp(kProgressRows / (nodes + 1), kFewestIntents, kMostIntents);
  try {
    Json jobs = list_jobs(site.catalog, tenant);
    Json live = list_foremost(site, tenant, most);
    Json ended = list_last_ended(site, tenant, kMostEnded * most / kMostIntents);
    result["jobs"] = std::move(jobs);
    result["intents"].update({{"live", std::move(live)}, {"ended", std::move(ended)}});
  } catch (const Error& problem) {
    if (problem.code() != Code::kIo) throw;
    result["catalog"]["up"] = false;
    if (tenant.is_admin) result["catalog"]["problem"] = problem.what();
  }
}

}  // namespace

Overview::Overview(node::Node& node, Opener opener)
    : node_(node),
      pools_(node.site().options.catalog, std::move(opener)),
      recorder_([this] { return record(); }) {}

Duration Overview::record() {
  History::Readings readings;
  size_t nodes = 0;
  try {
    const Json status = status_of(node_.site(), node_.http_counters(), node::Tenant());
    nodes = status["nodes"].size();
    // Without the catalog only this node's figures are known, which would look like a collapse.
    if (status["catalog"]["up"] == true) {
      for (const Json& node : status["nodes"]) {
        if (auto reading = reading_of(node)) readings[node.value("id", "")] = std::move(*reading);
      }
    }
  } catch (const std::exception&) {
    readings.clear();
  }
  history_.add(Clock::now(), std::move(readings));
  return pause_for(nodes, milliseconds(20));
}

Reply Overview::answer(const node::Tenant& tenant, const cluster::Parameters& parameters) {
  node::Site& site = node_.site();
  const std::string& zone = parameters.text("zone");
  const size_t span = span_named(parameters.text("span"));
  const Json status = status_of(site, node_.http_counters(), tenant);
  const Json& nodes = status["nodes"];
  Json result = {{"node", {{"id", site.self.id}, {"zone", site.self.zone}}},
                 {"tenant", {{"name", tenant.name}, {"admin", tenant.is_admin}}},
                 {"refresh_seconds", seconds_of(pause_for(nodes.size(), milliseconds(4)))},
                 {"catalog", status["catalog"]},
                 {"zones", zones_of(nodes)},
                 {"nodes", nodes_of(nodes, zone)},
                 {"history", as_json(history_.points(zone, span))},
                 {"jobs", nullptr},
                 {"intents", {{"states", status["intents"]}}}};
  if (tenant.is_admin) result["pools"] = pools_.look();
  if (status["catalog"]["up"] == true) add_work(site, tenant, nodes.size(), result);
  Reply reply = node::json_reply(dump_json(result), tenant.name);
  reply.headers.emplace_back("cache-control", "no-store");
  return reply;
}

std::vector<Metric> Overview::metrics_of_pools() { return pool_metrics(pools_.look()); }

}  // namespace headrace::web
