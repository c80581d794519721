// Whole copies of files on this host's disk, made in the background from verified reads.
//
// They have no names. So nothing else can change them, and none outlives the mount or a crash.
#pragma once

#include <list>
#include <set>
#include <unordered_map>

#include "base/workers.h"
#include "frontend/fuse/passthrough/kernel.h"
#include "volume/volume.h"

namespace headrace::fuse {

struct Copy {
  Copy(fuse_session* session, int descriptor, volume::Inode of, std::shared_ptr<void> room)
      : inode(std::move(of)), backing(session, descriptor), room_(std::move(room)) {}

  volume::Inode inode;
  Backing backing;

 private:
  std::shared_ptr<void> room_;
};

// Thread-safe. It must outlive its copies.
class Copies {
 public:
  // Throws if the kernel takes no copy from that folder.
  Copies(volume::Volume& volume, fuse_session* session, std::string folder, uint64_t most_bytes);

  // Null if that version has none yet. One is then made, if there is room.
  std::shared_ptr<const Copy> find(const volume::Inode& file);

 private:
  using Kept = std::list<std::shared_ptr<const Copy>>;

  void make(volume::Id id);
  // Drops idle copies for it, the least recently used first. Null if that is not enough.
  std::shared_ptr<void> take_room(uint64_t bytes);
  void drop(Kept::iterator copy);

  volume::Volume& volume_;
  fuse_session* session_;
  std::string folder_;
  uint64_t most_bytes_;
  std::atomic<uint64_t> used_bytes_{0};
  std::mutex mutex_;
  Kept kept_;  // The least recently used first.
  std::unordered_map<volume::Id, Kept::iterator> by_id_;
  std::set<volume::Id> coming_;
  std::map<volume::Id, Clock::time_point> failed_at_;
  Workers makers_{2};
};

}  // namespace headrace::fuse
