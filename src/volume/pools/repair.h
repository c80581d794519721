// Brings all objects to where the layout wants them: it rebuilds lost shards, the most endangered
// first; then empties members that drain; then rebalances and recodes.
#pragma once

#include "volume/pools/jobs.h"
#include "volume/pools/mender.h"

namespace headrace::volume {

// What a job has done.
struct Tended {
  uint64_t objects = 0;
  uint64_t bytes = 0;
  uint64_t thawing = 0;  // Objects that it must come back for.
  uint64_t failures = 0;
  std::vector<std::string> problems;  // The first few.

  bool is_cut_short = false;  // By a change of the layout.

  // Counts what `step` has done to an object of that size, and goes round its failure. After many
  // in a row for one pool, it no longer tries for that one.
  void attempt(const std::string& pool, uint64_t size, const std::function<Mended()>& step);

 private:
  std::map<std::string, unsigned> in_a_row_;
};

struct Repaired {
  Tended tended;
  std::vector<std::string> removed;  // Members that are no longer the volume's.
  bool has_leavers = false;          // Members that drain or are lost, and still count.
};

// By default at the layout's rate.
Repaired repair_pools(Volume& volume, Mender& mender, std::optional<uint64_t> bytes_per_second);

// Reads and verifies objects from `first` on, for about so long, and records their damage for
// repair. Returns the id to go on from, or 0 at the end.
Id scrub_some(Volume& volume, const Mender& mender, Id first, Duration time, Pacer& pacer);

}  // namespace headrace::volume
