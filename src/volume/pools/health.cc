#include "volume/pools/health.h"

#include <nlohmann/json.hpp>

#include "volume/pools/object_scan.h"

namespace headrace::volume {
namespace {

void count(Health& health, const Placed& object) {
  const Placement& placement = object.placement;
  if (!placement.cache.empty()) {
    health.cached_bytes[placement.cache] += object.size;
    return;
  }
  const Layout& layout = *health.situation.layout;
  PoolHealth& pool = health.pools[&placement.pool_in(layout) - layout.pools.data()];
  ++pool.objects;
  pool.bytes += object.size;
  pool.stored_bytes += object.stored_bytes();
  for (unsigned shard = 0; const std::optional<Holding>& holding : placement.holdings) {
    if (holding)
      health.member_bytes[holding->member] +=
          Striping{placement.scheme, object.size}.shard_bytes(shard);
    ++shard;
  }
  if (!object.is_used) return;
  const Plan plan = plan_for(health.situation, object.id, placement);
  if (plan.margin < 0) {
    ++pool.unreadable;
  } else if (plan.is_degraded) {
    ++pool.degraded;
  } else if (plan.is_misplaced) {
    ++pool.misplaced;
  }
}

}  // namespace

std::string_view PoolHealth::state() const {
  if (unreadable > 0) return "failed";
  if (degraded > 0) return "degraded";
  return misplaced > 0 ? "moving" : "healthy";
}

Health health_of(const Members& members) {
  Health health{assess(members, Patience::kWatching)};
  health.pools.resize(health.situation.layout->pools.size());
  scan_objects(members.tables(), [&](const std::vector<Placed>& page) {
    for (const Placed& object : page) count(health, object);
    return true;
  });
  return health;
}

Json summary_of(const Health& health, size_t index) {
  const PoolSpec& spec = health.situation.layout->pools[index];
  const PoolHealth& pool = health.pools[index];
  return {{"name", spec.name},
          {"scheme", name_of(spec.scheme)},
          {"health", pool.state()},
          {"objects", pool.objects},
          {"bytes", pool.bytes},
          {"stored_bytes", pool.stored_bytes},
          {"unreadable", pool.unreadable},
          {"degraded", pool.degraded},
          {"misplaced", pool.misplaced}};
}

}  // namespace headrace::volume
