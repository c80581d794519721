// What a mount's operations share. A node of the kernel's is an inode's id, so none needs a record.
#pragma once

#include <unordered_map>

#include "frontend/fuse/front.h"
#include "frontend/fuse/libfuse.h"
#include "frontend/fuse/lock_waits.h"
#include "frontend/fuse/told.h"
#include "volume/file.h"

namespace headrace::fuse {

struct Handle {
  std::shared_ptr<volume::File> file;
  uint64_t failures = 0;
  bool may_write = false;
  bool is_direct = false;  // Its writes do not pass through the kernel's pages.

  std::mutex mutex;
  std::set<uint64_t> lock_owners;  // Of `fcntl` locks that were taken through it.
};

// Where a listing has got to.
struct Cursor {
  std::mutex mutex;
  // The names last sent, after that of the entry before them, which is number `first`.
  std::vector<std::string> names = {""};
  uint64_t first = 0;
};

// The kernel does not release what is open when a mount is cut short. Thread-safe.
template <typename T>
class HandleTable {
 public:
  uint64_t add(std::shared_ptr<T> one) {
    const std::lock_guard lock(mutex_);
    held_[++last_] = std::move(one);
    return last_;
  }
  std::shared_ptr<T> at(const fuse_file_info* info) {
    const std::lock_guard lock(mutex_);
    return held_.at(info->fh);
  }
  std::shared_ptr<T> take(const fuse_file_info* info) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<T> one = std::move(held_.at(info->fh));
    held_.erase(info->fh);
    return one;
  }

 private:
  std::mutex mutex_;
  uint64_t last_ = 0;
  std::unordered_map<uint64_t, std::shared_ptr<T>> held_;
};

struct FileSystem {
  explicit FileSystem(const Settings& given);

  static FileSystem& of(fuse_req_t request) {
    return *static_cast<FileSystem*>(fuse_req_userdata(request));
  }

  volume::Id id_of(fuse_ino_t node) const { return node == FUSE_ROOT_ID ? root : node; }
  fuse_ino_t node_of(volume::Id id) const { return id == root ? FUSE_ROOT_ID : id; }
  volume::Name name_of(fuse_ino_t parent, const char* name) const { return {id_of(parent), name}; }

  // These note what the kernel is told.
  fuse_entry_param entry_of(const volume::Inode& inode);
  void reply_entry(fuse_req_t request, const volume::Inode& inode);
  void reply_attributes(fuse_req_t request, const volume::Inode& inode);

  // Makes the kernel ask again. Dropping pages waits for them, so a read or a write must not.
  void drop_attributes(volume::Id id) const;
  void drop_pages(volume::Id id) const;

  Settings settings;
  Front front;
  volume::Volume volume;
  volume::Id root;
  Told told;
  HandleTable<Handle> handles;
  HandleTable<Cursor> cursors;
  fuse_session* session = nullptr;
  // From Linux 6.6 on, a write that bypasses the kernel's pages removes them from others' maps too.
  std::atomic<bool> drops_bypassed_pages{false};
  // For what must not hold a request's thread. They end before the session does.
  std::optional<LockWaits> lock_waits;
  std::optional<Workers> chores;
};

struct stat status_of(const volume::Inode& inode);

// Commits what is pending, and gives up all of an owner's locks of one kind.
void release_locks(FileSystem& system, Handle& handle, uint64_t owner, bool is_flock);

}  // namespace headrace::fuse
