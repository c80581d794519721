// What has lost its last name, until garbage collection purges it.
#pragma once

#include "volume/tree_walk.h"

namespace headrace::volume {

// Visits what was removed at or below `path`: in each range, the oldest first. A path follows the
// directories above it that have been renamed since.
void list_trash(const Volume& volume, std::string_view path,
                const std::function<void(const Spot&)>& visit);

struct Restored {
  uint64_t inodes = 0;
  uint64_t bytes = 0;
};

// Brings back the last inode that was removed at `path`, to there or to `to`, and the directories
// above it. Into a directory comes the last of each name that was removed in it. Throws kNotFound,
// or kExists if the place is taken.
Restored restore(Volume& volume, std::string_view path, const std::optional<std::string>& to);

// The same for all the free names in and below a directory that exists.
Restored restore_contents(Volume& volume, const Spot& directory);

}  // namespace headrace::volume
