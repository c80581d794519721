// The disks that a node offers. docs/cluster.md is the manual.
#pragma once

#include "base/ticker.h"
#include "node/disk/disk_folder.h"
#include "node/disk/disk_queue.h"
#include "node/disk/disk_writes.h"
#include "node/origins.h"

namespace headrace::node {

// Its work waits for nothing but its own device: not the catalog, the cache or another node.
struct Disk {
  explicit Disk(DiskFolder given) : folder(std::move(given)) {}

  const DiskFolder folder;
  DiskWrites unfinished;
  // Apart, so that a read waits neither for syncs nor for a sweep of the whole disk.
  DiskQueue reads{16};
  DiskQueue writes{16};
  DiskQueue listings{2};
  DiskQueue sweeps{1};
};

// Thread-safe.
class Disks {
 public:
  // Throws kUsage for a folder that is absent, or overlaps another disk's or an origin.
  Disks(const std::vector<DiskOptions>& offered, const Origins& origins);

  std::vector<std::string> names() const;
  // Throws kIo, since kNotFound would pass for the loss of an object.
  Disk& named(const std::string& name);

 private:
  std::map<std::string, Disk> disks_;
  std::optional<Ticker> watch_;
};

}  // namespace headrace::node
