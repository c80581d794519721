// What each pool holds, and how safely: by the rows, the members that answer now, and the damage
// that has been found. It reads no object.
#pragma once

#include "base/json.h"
#include "volume/pools/situation.h"

namespace headrace::volume {

struct PoolHealth {
  uint64_t objects = 0;
  uint64_t bytes = 0;
  uint64_t stored_bytes = 0;
  // Of the objects that files use. Each counts in the first that it fits.
  uint64_t unreadable = 0;
  uint64_t degraded = 0;
  uint64_t misplaced = 0;

  // "failed", "degraded", "moving" or "healthy"
  std::string_view state() const;
};

struct Health {
  Situation situation;
  std::vector<PoolHealth> pools;  // As in the situation's layout.
  std::map<MemberId, uint64_t> member_bytes;
  std::map<std::string, uint64_t> cached_bytes;  // By write cache.
};

Health health_of(const Members& members);

// The name, scheme, state and counts of the pool at `index`.
Json summary_of(const Health& health, size_t index);

}  // namespace headrace::volume
