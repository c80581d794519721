#include "node/roster.h"

#include <nlohmann/json.hpp>

#include "base/random.h"
#include "cache/page.h"
#include "node/catalog.h"

namespace headrace::node {
namespace {

constexpr uint64_t kSampledNodes = 256;

// A process never changes what it says of itself. A million of these can be summed.
int64_t mark_of(const cluster::Member& member) {
  return 1 + static_cast<int64_t>(mix(hash_bytes(member.id), member.started_ms) >> 24U);
}

// As the catalog's query has it.
int64_t sum_of(const cluster::View& view) {
  int64_t sum = 0;
  for (const cluster::Member& member : view.members())
    sum += mark_of(member) * (member.is_draining ? 2 : 1);
  return sum;
}

}  // namespace

Duration between_heartbeats(size_t nodes, Duration dead_after) {
  return std::max(kBetweenReadings,
                  std::min<Duration>(std::chrono::milliseconds(nodes), dead_after / 4));
}

void enlist(db::Transaction& t, const cluster::Member& self) {
  t.execute("DELETE FROM nodes WHERE id = $1 OR url = $2", {self.id, self.url.origin()});
}

void write_heartbeat(db::Transaction& t, const cluster::Member& self, const std::string& stats,
                     const Traffic& traffic) {
  t.post(
      R"(INSERT INTO nodes (id, member, draining, seen_ms, stats, traffic, mark, zone, url)
            VALUES ($1, $2, 0, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE
            SET member = $2, seen_ms = $3, stats = $4, traffic = $5, mark = $6, zone = $7, url = $8)",
      {self.id, dump_json(cluster::as_json(self)), t.now_ms(), stats,
       traffic.rates.empty() ? std::string()
                             : dump_json({{"queue", traffic.has_queue}, {"rates", traffic.rates}}),
       mark_of(self), self.zone, self.url.origin()});
}

Sample sample_for(const cluster::Member& self, const cluster::View* view) {
  if (view == nullptr) return {};
  const uint64_t nodes = std::ranges::count(view->members(), self.zone, &cluster::Member::zone);
  const auto divisor = static_cast<int64_t>(std::bit_ceil(divide_up(nodes, kSampledNodes)));
  return {divisor, mark_of(self) % divisor};
}

Traffic decode_traffic(const std::string& text) {
  const Field root = parse_stored(text);
  Traffic traffic{.has_queue = root["queue"].boolean()};
  for (const auto& [path, rates] : root["rates"].members()) {
    for (const auto& [tenant, rate] : rates.members()) traffic.rates[path][tenant] = rate.number();
  }
  return traffic;
}

std::shared_ptr<const cluster::View> read_view(db::Transaction& t,
                                               const std::shared_ptr<const cluster::View>& old,
                                               int64_t sum, int64_t since_ms, bool is_steady) {
  if (old && sum_of(*old) == sum) return old;
  const db::Rows rows = t.query("SELECT id, mark, draining, seen_ms FROM nodes");
  std::vector<cluster::Member> members;
  std::vector<db::Value> unknown;
  for (const db::Row& row : rows) {
    const cluster::Member* const known = old ? old->find(row.text(0)) : nullptr;
    if (row.integer(3) < since_ms && (is_steady || known == nullptr)) continue;
    if (known != nullptr && mark_of(*known) == row.integer(1)) {
      members.emplace_back(*known).is_draining = row.integer(2) != 0;
    } else {
      unknown.emplace_back(row.text(0));
    }
  }
  if (!unknown.empty()) {
    for (const db::Row& row :
         t.query_in("SELECT member, draining FROM nodes WHERE id", {}, db::Values(unknown))) {
      members.emplace_back(cluster::read_member(parse_stored(row.text(0)))).is_draining =
          row.integer(1) != 0;
    }
  }
  return std::make_shared<const cluster::View>(std::move(members));
}

}  // namespace headrace::node
