// What a volume holds, in numbers. Each page of rows is counted at a moment of its own.
#pragma once

#include "volume/survey.h"
#include "volume/tree_walk.h"

namespace headrace::volume {

struct Summary {
  Usage used;            // By the tree, without the trash.
  uint64_t objects = 0;  // In the pool, with those that wait to be deleted.
  uint64_t pool_bytes = 0;
  uint64_t attached_files = 0;
  uint64_t attached_bytes = 0;
  uint64_t extents = 0;
  uint64_t trashed = 0;
  uint64_t trashed_bytes = 0;
  uint64_t versions = 0;  // With delete markers.
  uint64_t version_bytes = 0;
  std::vector<SessionRow> sessions;
};

// It reads every inode's row and every object's.
Summary summarize(const Volume& volume);

// With the directory itself. A file counts once for each name.
Usage measure_tree(const Volume& volume, const Spot& directory);

// The bytes at or below `spot` that each of the layout's pools holds, by its name. Those in the
// catalog, in attached files or only in a write cache are in none.
std::map<std::string, uint64_t> measure_pools(const Volume& volume, const Spot& spot);

}  // namespace headrace::volume
