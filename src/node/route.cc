#include "node/route.h"

#include "cache/page.h"

namespace headrace::node {
namespace {

constexpr size_t kFanOut = 8;
constexpr size_t kNodesTried = 3;
// For this long a new node looks for its blocks where they were.
constexpr int64_t kNewForMs = 15 * 60'000;

cluster::Members holders_of(const Standpoint& from, const cluster::View::Pool& pool, uint64_t name,
                            uint64_t index) {
  const cluster::Member& self = *from.self;
  const bool is_new = from.now_ms - self.started_ms < kNewForMs;
  cluster::Members holders = pool.rank(self.zone, name, index, kNodesTried, true);
  std::erase_if(holders, [&](const cluster::Member* member) {
    const bool was_before = is_new && member->started_ms < self.started_ms;
    return member->id == self.id || from.is_resting(*member) ||
           !(member->is_draining || was_before);
  });
  return holders;
}

}  // namespace

Route route_to(const Standpoint& from, const std::string& place, uint64_t index,
               uint32_t highest_level, const std::string& via) {
  const cluster::Member& self = *from.self;
  Route route{.view = from.view};
  const cluster::View::Pool* const pool = route.view->pool_of(place);
  if (pool == nullptr) return route;
  const uint64_t name = object_name("", place);
  const auto own_rank = pool->rank_of(route.view->find(self.id), name, index, kNever);
  cluster::Members above = pool->rank(self.zone, name, index, own_rank.value_or(kNever));
  std::erase_if(above, [&](const cluster::Member* member) { return from.is_resting(*member); });
  route.is_extra = above.size() >= self.copies;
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
  route.holders = holders_of(from, *pool, name, index);
  const std::string& home = pool->origin.zone.empty() ? via : pool->origin.zone;
  route.crosses_zones = !home.empty() && home != self.zone;
  if (route.crosses_zones && highest_level >= Route::kOtherZone) {
    route.level = Route::kOtherZone;
    route.nodes = pool->rank(home, name, index, kNodesTried);
  }
  return route;
}

}  // namespace headrace::node
