// Puts the nodes in front of the places that they read. Writes go straight to the origin, unless
// it is a volume that only the nodes can reach.
#pragma once

#include "cluster/client.h"
#include "store/place.h"

namespace headrace::cluster {

// With no cluster in the settings or the environment, it returns `opener`. Nothing is sent before
// the first use of a place.
Opener with_cluster(Opener opener, const ClusterSettings& settings);
Opener with_cluster(Opener opener, std::shared_ptr<Client> client);

}  // namespace headrace::cluster
