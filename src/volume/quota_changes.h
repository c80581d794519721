// Gives quotas to directories and takes them away. That changes the tag of every inode below, in
// many transactions. Each leaves the totals true to the tags, and running it again finishes it.
#pragma once

#include "volume/tree_walk.h"

namespace headrace::volume {

// One that is absent stays as it is. 0 is no limit.
struct Limits {
  std::optional<uint64_t> bytes;
  std::optional<uint64_t> inodes;
};

void set_quota(Volume& volume, const Spot& directory, const Limits& limits);

// The root's only loses its limits. Throws kNotFound if the directory has none.
void remove_quota(Volume& volume, const Spot& directory);

struct ListedQuota {
  std::string path;
  Quota quota;
};

// The one that `top` is charged to and those below it, by path.
std::vector<ListedQuota> list_quotas(const Volume& volume, const Spot& top);

// Charges all below a directory to its quota, as far as the directories that have their own.
void retag(Volume& volume, const Spot& directory);

// Of a quota that has gone: removes its rows of deltas, if they add up to nothing.
void drop_idle_usage(Scope& scope, Id quota);

}  // namespace headrace::volume
