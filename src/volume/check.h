// Finds where a volume's rows disagree with each other or with its pool. What it reports was so at
// one moment, so writers cause no false alarm.
#pragma once

#include "volume/volume.h"

namespace headrace::volume {

struct Problem {
  // entry, name, loop, links, extent, object, count, quota, usage, missing, changed, damaged,
  // cached or shard.
  std::string kind;
  Id inode = 0;  // 0 if it affects none.
  std::optional<std::string> path;
  std::string message;
  bool is_repaired = false;
};

struct CheckOptions {
  // Below the root, the counts that need all the rows are left out.
  std::string path;
  bool reads_data = false;
  // Only what can be worked out from other rows or shards, and never so that lost bytes become a
  // hole.
  bool repairs = false;
};

struct Checked {
  uint64_t inodes = 0;
  uint64_t objects = 0;
  uint64_t read_bytes = 0;
  uint64_t problems = 0;
  uint64_t repaired = 0;
};

Checked check(Volume& volume, const CheckOptions& options,
              const std::function<void(const Problem&)>& report);

}  // namespace headrace::volume
