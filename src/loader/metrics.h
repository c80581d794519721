// A loader's statistics as Prometheus's metrics.
#pragma once

#include "base/json.h"
#include "net/metrics_server.h"

namespace headrace {

// `stats` is what Monitor::stats gives.
std::vector<Metric> metrics_of(const Json& stats);

}  // namespace headrace
