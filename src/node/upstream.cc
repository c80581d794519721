#include "node/upstream.h"

#include "base/process.h"
#include "net/hedging.h"
#include "store/s3/encoding.h"

namespace headrace::node {
namespace {

constexpr size_t kFanOut = 8;
constexpr size_t kNodesTried = 3;
// Up to this, another zone's wait for its origin is no queue.
constexpr Duration kUsualWait = std::chrono::milliseconds(500);
// For this long a new node looks for its blocks where they were.
constexpr int64_t kNewForMs = 15 * 60'000;

cluster::Members holders_of(const Site& site, const cluster::View::Pool& pool,
                            const BlockCache::Pin& block) {
  const bool is_new = now_ms() - site.self.started_ms < kNewForMs;
  cluster::Members holders =
      pool.rank(site.self.zone, block.name(), block.index(), kNodesTried, true);
  std::erase_if(holders, [&](const cluster::Member* member) {
    const bool was_before = is_new && member->started_ms < site.self.started_ms;
    return member->id == site.self.id || !(member->is_draining || was_before);
  });
  return holders;
}

}  // namespace

Route route_to(const Site& site, const BlockCache::Pin& block, uint32_t highest_level,
               const std::string& via) {
  Route route{.view = site.snapshot()->view};
  const cluster::View::Pool* const pool = route.view->pool_of(block.object().place);
  if (pool == nullptr) return route;
  cluster::Members above;
  for (const cluster::Member* member :
       pool->rank(site.self.zone, block.name(), block.index(), kNever)) {
    if (member->id == site.self.id) break;
    if (!cluster::Caller::is_resting(member->url)) above.push_back(member);
  }
  route.is_extra = above.size() >= site.self.copies;
  if (!above.empty() && highest_level > Route::kOtherZone) {
    route.level = Route::kOtherZone;
    for (size_t rank = above.size(); rank > 0; ++route.level) {
      rank = (rank - 1) / kFanOut;
      route.nodes.push_back(above[rank]);
    }
    route.level = std::min(route.level, highest_level);
    // If the first has died, the second is the first.
    if (above.size() > 1) route.nodes.push_back(above[1]);
    return route;
  }
  route.holders = holders_of(site, *pool, block);
  const std::string& home = pool->origin.zone.empty() ? via : pool->origin.zone;
  route.crosses_zones = !home.empty() && home != site.self.zone;
  if (route.crosses_zones && highest_level >= Route::kOtherZone) {
    route.level = Route::kOtherZone;
    route.nodes = pool->rank(home, block.name(), block.index(), kNodesTried);
  }
  return route;
}

std::optional<Timing> fetch(Site& site, const Route& route, cluster::BlockRequest request,
                            bool is_crowded, std::span<char> into) {
  request.zone = site.self.zone;
  request.level = 0;
  request.is_cached_only = true;
  for (const cluster::Member* holder : request.refetches ? cluster::Members() : route.holders) {
    if (cluster::Caller::is_down(holder->url) ||
        !site.caller->read(holder->url, request, into).ok())
      continue;
    site.counters.peer_bytes += into.size();
    return std::nullopt;
  }
  request.is_cached_only = false;
  if (route.level > Route::kOrigin) request.level = route.level - 1;
  for (const cluster::Member* node : route.nodes) {
    if (cluster::Caller::is_down(node->url)) continue;
    const Response response = site.caller->read(node->url, request, into);
    if (response.status == 0) continue;
    if (!response.ok()) throw cluster::error_of(response);
    (route.crosses_zones ? site.counters.cross_zone_bytes : site.counters.peer_bytes) +=
        into.size();
    if (!route.crosses_zones) return std::nullopt;
    const Duration waited(s3::parse_number(response.header(cluster::kWaitedHeader)).value_or(0));
    return Timing{"zone",
                  response.until_head - std::min({waited, kUsualWait, response.until_head})};
  }
  if (route.level > Route::kOtherZone) throw Error(Code::kCancelled, "its first node has died");
  const HedgeOnly hedges(request.is_ahead || is_crowded ? HedgeOnly::kNot : HedgeOnly::kIfSilent);
  const auto start = Clock::now();
  site.origins.read(request.object, (request.index * kBlockBytes) + request.range.begin, into);
  site.counters.origin_bytes += into.size();
  if (route.crosses_zones) site.counters.cross_zone_bytes += into.size();
  return Timing{std::to_string(std::bit_width(into.size())), since(start)};
}

}  // namespace headrace::node
