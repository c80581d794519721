// Chooses the bytes that a Mover should move, in a whole volume. It deletes nothing in the pool.
#pragma once

#include "volume/volume.h"

namespace headrace::volume {

struct RepackOptions {
  // Files that have changed within this time are likely to change again, and are left alone.
  Duration age{};
  // Besides packing rows and small objects, rewrite objects that are mostly dead, and join the
  // short extents of files. That reads every inode's row and every object's.
  bool is_thorough = false;
  bool is_dry_run = false;
};

struct Repacked {
  uint64_t bytes = 0;
  // Damage, which it goes round, and a pool that takes no more, which ends it.
  std::vector<std::string> problems;
};

Repacked repack(Volume& volume, const RepackOptions& options);

}  // namespace headrace::volume
