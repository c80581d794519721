// What a mount's operations share. A node of the kernel's is an inode's id, so none needs a record;
// Passthrough has the one exception.
#pragma once

#include <unordered_map>

#include "frontend/front.h"
#include "frontend/fuse/libfuse.h"
#include "frontend/fuse/lock_waits.h"
#include "frontend/fuse/mount.h"
#include "frontend/fuse/passthrough/passthrough.h"
#include "frontend/fuse/retries.h"
#include "frontend/fuse/told.h"
#include "volume/file.h"

namespace headrace::fuse {

struct Handle {
  // It also throws if any commit has failed since the opening.
  void commit(bool is_durable = false) const { file->commit(is_durable, failures); }

  std::shared_ptr<volume::File> file;
  uint64_t failures = 0;
  bool may_write = false;
  bool is_direct = false;              // Its writes do not pass through the kernel's pages.
  uint64_t renewal = 0;                // See Told.
  std::optional<uint64_t> copy_bytes;  // If the kernel reads a copy in its place.
};

// Where a listing has got to.
struct Cursor {
  volume::Id parent = 0;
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

  volume::Id id_of(fuse_ino_t node) const;
  fuse_ino_t node_of(volume::Id id) const;
  volume::Name name_of(fuse_ino_t parent, const char* name) const { return {id_of(parent), name}; }

  // These note what the kernel is told.
  fuse_entry_param entry_of(const volume::Inode& inode);
  void reply_entry(fuse_req_t request, const volume::Inode& inode);
  void reply_attributes(fuse_req_t request, const volume::Inode& inode);

  // Makes the kernel ask again before the next read, and drop its pages if the file has changed.
  // Dropping them from here would wait for requests, and could hang this process for good.
  void drop_attributes(volume::Id id) const;

  // Throws ESTALE where the kernel should look the path up again.
  void refuse_once(fuse_req_t request, const volume::Inode& inode, bool is_doubtful);

  Settings settings;
  Front front;
  volume::Volume volume;
  volume::Id root;
  Told told;
  Retries retries;
  HandleTable<Handle> handles;
  HandleTable<Cursor> cursors;
  fuse_session* session = nullptr;
  // From Linux 6.6 on, a write that bypasses the kernel's pages removes them from others' maps too.
  std::atomic<bool> drops_bypassed_pages{false};
  // These end before the session does.
  std::optional<LockWaits> lock_waits;
  std::unique_ptr<Passthrough> passthrough;
};

struct stat status_of(const volume::Inode& inode);

// These commit what is pending. The first gives up the `fcntl` locks of a process that closes the
// file, and the second those that belong to the open file itself.
void release_process_locks(FileSystem& system, const Handle& handle, uint64_t owner);
void release_file_locks(FileSystem& system, const Handle& handle, uint64_t number);

}  // namespace headrace::fuse
