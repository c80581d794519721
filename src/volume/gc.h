// Garbage collection. Any number may run at once, beside any other use, and be killed at any point.
#pragma once

#include "volume/repack.h"

namespace headrace::volume {

struct GcOptions {
  // How long what has become garbage stays, for readers that have no pin.
  Duration grace = std::chrono::hours(1);
  bool is_dry_run = false;
  bool compacts = false;
  // A process that only reads has recorded the files that it has open within this time.
  Duration settling = std::chrono::seconds(3);
  // Of each kind of garbage, about so many are held in memory. More take further rounds.
  size_t most_in_a_round = size_t{1} << 21;
};

// Of a dry run: what would go, without what that would free in turn.
struct Collected {
  uint64_t sessions = 0;
  uint64_t inodes = 0;
  uint64_t pinned_inodes = 0;  // Which stay.
  uint64_t objects = 0;
  uint64_t orphans = 0;
  uint64_t freed_bytes = 0;  // In the pool.
  uint64_t moved_bytes = 0;
  uint64_t strangers = 0;  // Files in the pool that are not the volume's, and stay.
  std::vector<std::string> problems;
};

// A round deletes nothing until all its scans have ended. Throws kDenied without the pool's tenure.
Collected collect_garbage(Volume& volume, const GcOptions& options);

}  // namespace headrace::volume
