// Makes a folder elsewhere appear in a volume, with no copy. Nothing here writes to that folder.
#pragma once

#include "volume/source_tree.h"
#include "volume/tree_walk.h"

namespace headrace::volume {

// In files, but for the last.
struct Attached {
  uint64_t added = 0;
  uint64_t changed = 0;
  uint64_t removed = 0;
  uint64_t unchanged = 0;
  uint64_t kept = 0;      // As users have them, whatever the source has.
  uint64_t bytes = 0;     // Of those that were added or changed.
  uint64_t left_out = 0;  // Keys that a tree cannot hold.
};

// Makes `path` if it is absent. Called again, it follows the source, except where users have
// changed, made, renamed or deleted something. It removes nothing until the source has been listed
// whole. Of two that run at once on one directory, the earlier fails.
Attached attach(Volume& volume, std::string_view path, const Place& source,
                const LeaveOut& leave_out);

// Forgets that a directory follows a source. Its files stay as they are. False if it did not.
bool detach(Volume& volume, Id directory);

struct Attachment {
  std::string path;
  std::string place;
  int64_t refreshed_ms = 0;  // 0 until one call has finished.
};

// Those at or below `top`, by path.
std::vector<Attachment> list_attachments(const Volume& volume, const Spot& top);

}  // namespace headrace::volume
