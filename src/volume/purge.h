// Takes inodes out of the trash for good.
#pragma once

#include "volume/volume.h"

namespace headrace::volume {

struct Purged {
  uint64_t inodes = 0;
  std::set<Id> objects;  // Which they used. Only the first million.
};

// Returns once each session that lives has recorded the files that it had open at `removed_ms`,
// and at this call. One that has no record yet is given `settling` from `removed_ms` to make it.
// Throws kIo after two minutes.
void await_pins(Volume& volume, int64_t removed_ms, Duration settling);

// Leaves those that are pinned, or have been restored, or were removed again after `removed_ms`.
Purged purge(Volume& volume, std::span<const Id> inodes, int64_t removed_ms);

}  // namespace headrace::volume
