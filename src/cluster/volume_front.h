// Puts the nodes in front of a volume. If this host's catalog has the volume, names and writes are
// the catalog's, and only blocks come from the nodes. If not, all goes through them.
#pragma once

#include "cluster/client.h"
#include "store/place.h"

namespace headrace::cluster {

// `own` is the store of this host's catalog. The first use finds out whether that has the volume.
std::shared_ptr<Store> make_volume_front(std::shared_ptr<Store> own,
                                         std::shared_ptr<Client> client);

// For what does not read through nodes: they serve only the volumes that this host has no other
// way to. The settings are not looked at before such a place is opened.
Opener with_served_volumes(Opener opener, ClusterSettings settings);

}  // namespace headrace::cluster
