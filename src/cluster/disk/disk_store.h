// The disks that one node offers, as a store. Keys are "disk://HOST:PORT/NAME/KEY", and the root is
// a folder of the disks. A node that cannot be reached is kIo at once: whoever keeps data on such
// disks has other copies, and must not be kept from them.
#pragma once

#include "store/store.h"

namespace headrace::cluster {

// `root` is "disk://HOST:PORT", or "disks://HOST:PORT" for TLS. The key is an administrator's, from
// the environment. Throws kUsage.
std::shared_ptr<Store> make_disk_store(const std::string& root);

}  // namespace headrace::cluster
