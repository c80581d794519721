// Moves files' bytes into fresh objects. No file's content, version or times change.
#pragma once

#include "volume/draft.h"
#include "volume/volume.h"

namespace headrace::volume {

// Extents of one file, in order, as they were read.
struct Move {
  Id inode = 0;
  Extents extents;
};

// One file's use of an object.
struct Use {
  Id inode = 0;
  Extent extent;
};

// Gathers moves into shared objects, and joins extents that are neighbours in their file. What has
// been changed since it was read stays as it is. Belongs to one thread.
class Mover {
 public:
  explicit Mover(Volume& volume) : volume_(volume) {}

  // It commits whenever an object is full.
  void add(const Move& move);
  // Of one object, in the order of their starts. Bytes that they share stay shared.
  void add(std::span<const Use> uses);
  // Returns the bytes that have moved in all.
  uint64_t finish();

 private:
  // Neighbours, and where they are in the draft.
  struct Run {
    Id inode = 0;
    Extents extents;
    uint64_t start = 0;
  };

  // Returns where they are in the draft. None if they have been deleted or archived.
  std::optional<uint64_t> copy(Id near, const Extents& extents);
  void add_run(Id inode, Extents extents);
  void commit();

  Volume& volume_;
  std::optional<Draft> draft_;
  std::vector<Run> runs_;
  uint64_t moved_bytes_ = 0;
};

// Whether it has so many extents for its size that its writers must compact it.
bool is_crowded(const Inode& file);

// The short extents of each 16 MiB of a file where `least_seams` or more of them touch. The
// worst come first.
std::vector<Move> crowded_parts(Id inode, const ExtentMap& extents, size_t least_seams);

// Moves what those files have in rows, unless it is tiny. Returns the bytes.
uint64_t pack_rows(Volume& volume, const std::set<Id>& inodes);

}  // namespace headrace::volume
