// Fills the host cache ahead of a job.
#pragma once

#include "base/process.h"
#include "loader/explain.h"

namespace headrace {

struct Warmed {
  uint64_t bytes = 0;          // That are now in the cache.
  uint64_t fetched_bytes = 0;  // Those of them that were not before.
  Interval steps;              // Of a run.
};

// A file, a folder, a pattern, a dataset or a Megatron pair. `opener` has the cache. Throws if it
// does not fit.
Warmed warm_place(const Opener& opener, const std::string& typed, const Progress& progress);

// What `ranks` read in `steps`. With an end of kNever, as many steps as fit.
Warmed warm_run(Explainer& run, Interval steps, const Ranks& ranks, const Progress& progress);

}  // namespace headrace
