// The store of a volume for a client that has neither its catalog nor its pool: all goes through
// the nodes. It has no locks, so `claim` gives null.
#pragma once

#include "cluster/client.h"

namespace headrace::cluster {

std::shared_ptr<Store> make_served_volume(std::shared_ptr<Client> client);

}  // namespace headrace::cluster
