// One run: a cluster, a job, its hints and the nodes that die.
#pragma once

#include "base/json.h"

namespace headrace::simulation {

// bench/simulation/scenarios.py describes both. The same scenario gives the same figures.
Json simulate(const Field& scenario);

}  // namespace headrace::simulation
