// The files that this process has open, and what it has written to them and not yet committed.
#pragma once

#include <array>
#include <atomic>
#include <map>

#include "base/ticker.h"
#include "volume/extent_map.h"

namespace headrace::volume {

class File;
class Volume;

// Thread-safe. In the background it commits what has waited for a few seconds, and packs.
class OpenFiles {
 public:
  explicit OpenFiles(Volume& volume);
  ~OpenFiles();
  OpenFiles(const OpenFiles&) = delete;
  OpenFiles& operator=(const OpenFiles&) = delete;

  // One object for all who have the inode open.
  std::shared_ptr<File> share(Id id);
  // Null if nobody has.
  std::shared_ptr<File> find(Id id) const;
  bool has_any() const;

  // An inode as this process must see it, with its own writes. `mark` was taken before the inode
  // was read, and shows whether a commit has slipped in between.
  uint64_t mark() const { return clock_; }
  Inode with_pending(Inode inode, uint64_t mark) const;

  // Commits what has been pending for `age`. Failures are left for the files' handles, and make it
  // return false.
  bool commit_older(Duration age);

  // Files call this after a commit, before they forget what was pending.
  void note_commit(Id id, const Extents& extents);

 private:
  void pack_some();

  Volume& volume_;
  std::atomic<uint64_t> clock_{0};
  std::array<std::atomic<uint64_t>, 4096> committed_at_{};  // By a hash of the inode.

  mutable std::mutex mutex_;
  std::map<Id, std::weak_ptr<File>> files_;
  std::vector<Id> unpacked_;
  uint64_t unpacked_bytes_ = 0;
  Ticker committer_;
  Ticker packer_;
};

}  // namespace headrace::volume
