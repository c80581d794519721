// All that the status page shows, in one answer whose size does not grow with the cluster.
#pragma once

#include "frontend/web/history.h"
#include "frontend/web/pool_watch.h"
#include "net/metrics_server.h"
#include "node/node.h"

namespace headrace::web {

// Thread-safe. It records the history from the moment that it is made.
class Overview {
 public:
  // `opener` is for the members of pools.
  Overview(node::Node& node, Opener opener);

  // It may wait for the catalog, and leaves out what it cannot know without. Throws kUsage.
  Reply answer(const node::Tenant& tenant, const cluster::Parameters& parameters);
  // Empty but for `headrace_pools_known` until they have been examined. It does not wait.
  std::vector<Metric> metrics_of_pools();

 private:
  Duration record();

  node::Node& node_;
  History history_;
  PoolWatch pools_;
  Ticker recorder_;
};

}  // namespace headrace::web
