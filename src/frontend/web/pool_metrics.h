// The pools' health, for Prometheus.
#pragma once

#include "base/json.h"
#include "net/metrics_server.h"

namespace headrace::web {

// `finding` is a PoolWatch's.
std::vector<Metric> pool_metrics(const Json& finding);

}  // namespace headrace::web
