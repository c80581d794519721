// How a Python object reaches places: through which nodes, and with which catalog of volumes.
#pragma once

#include "cluster/cluster_store.h"
#include "open/opener.h"

namespace headrace {

// What is empty comes from the environment.
struct Access {
  cluster::ClusterSettings nodes;
  std::string catalog;

  // A new one at each call, as a forked child needs.
  Opener opener() const { return with_cluster(make_opener_with(catalog), nodes); }
};

}  // namespace headrace
