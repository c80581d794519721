// The first half of garbage collection: finding what can go. It only reads.
#pragma once

#include "volume/progress.h"
#include "volume/survey.h"

namespace headrace::volume {

struct Garbage {
  struct Dropped {
    Id id = 0;
    uint64_t pool_bytes = 0;  // 0 for a foreign one.
  };

  std::vector<SessionRow> dead_sessions;
  std::vector<Id> inodes;  // Past their time in the trash, and pinned by none that lives.
  int64_t last_removed_ms = 0;
  uint64_t pinned_inodes = 0;
  std::vector<Dropped> objects;  // With no user for the whole grace.
  std::vector<Stored> orphans;   // That no row names, or ever can.
  uint64_t strangers = 0;        // Files in the pool that are not named as objects.
  // Objects that seem to be garbage by their rows or for lack of them, and that extents use.
  uint64_t miscounted = 0;
  Presence presence;  // Only members that are up have been scanned.
  bool has_more = false;
};

// Up to about `most` of each kind.
Garbage find_garbage(const Volume& volume, Duration grace, size_t most);

// Those that no session but the `dead` can ever record, and that no extent uses. They must have
// been listed before the transaction began. Counts those that are used in `miscounted`.
std::vector<Stored> orphans_among(Scope& scope, std::vector<Stored> page, const std::set<Id>& dead,
                                  uint64_t& miscounted);

// Those of `inodes` that a session other than the `dead` has open.
std::set<Id> pinned_among(Scope& scope, std::span<const Id> inodes, const std::set<Id>& dead = {});

}  // namespace headrace::volume
