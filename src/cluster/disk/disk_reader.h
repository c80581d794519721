// Reads of an object on a node's disk.
#pragma once

#include "cluster/disk/disk_link.h"

namespace headrace::cluster {

// It sends nothing until it is read. With no version in `info`, only the size is held to.
std::shared_ptr<Reader> make_disk_reader(std::shared_ptr<DiskLink> link, ObjectInfo info);

}  // namespace headrace::cluster
