// How the health of a volume's pools is shown.
#pragma once

#include "base/json.h"
#include "volume/check.h"
#include "volume/pools/health.h"

namespace headrace {

// Adds to what `volume info` prints.
void describe_pools(const volume::Volume& volume, Json& json,
                    std::vector<std::vector<std::string>>& lines);

// Members that do not answer, and pools that lack redundancy.
std::vector<volume::Problem> problems_in(const volume::Health& health);

}  // namespace headrace
