// Writes one file of a volume through the nodes.
#pragma once

#include "cluster/client.h"

namespace headrace::cluster {

// It holds a few parts at most, and outlives the nodes that it began with.
std::unique_ptr<Writer> make_volume_writer(std::shared_ptr<Client> client, std::string key,
                                           IfExists if_exists);

}  // namespace headrace::cluster
