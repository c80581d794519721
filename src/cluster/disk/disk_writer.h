// Writes of an object to a node's disk: its parts in order, of which the last makes it appear.
#pragma once

#include "cluster/disk/disk_link.h"

namespace headrace::cluster {

// It holds at most one part.
std::unique_ptr<Writer> make_disk_writer(std::shared_ptr<DiskLink> link, std::string key,
                                         IfExists if_exists);

// With no copy.
void put_on_disk(std::shared_ptr<DiskLink> link, std::string key, std::string_view bytes);

}  // namespace headrace::cluster
