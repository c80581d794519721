// `flock` and `fcntl` locks, among all hosts. They are rows, which count while their session's
// lease does. The two kinds do not see each other.
#pragma once

#include "volume/session.h"

namespace headrace::volume {

struct FileLock {
  enum class Type : std::uint8_t { kNone, kShared, kExclusive };

  Type type = Type::kNone;
  bool is_flock = false;
  uint64_t owner = 0;  // Within the session.
  int64_t first = 0;
  int64_t last = std::numeric_limits<int64_t>::max();
  int64_t pid = 0;      // 0 for one of another session.
  uint64_t handle = 0;  // That it is taken through, for `release`.
};

// Thread-safe. Nothing waits for a lock here.
class Locks {
 public:
  Locks(const Tables& tables, Session& session) : tables_(tables), session_(session) {}

  // One that stands in the way of `wanted`.
  std::optional<FileLock> conflict(Id inode, const FileLock& wanted);

  // Takes, converts or with kNone gives up. False if another stands in the way. Once an
  // owner's locks have been taken from it, all but giving up the whole file is refused with EIO.
  bool set(Id inode, const FileLock& wanted);

  // Unlockings for the owners whose latest lock came through a handle; and carrying those out.
  std::vector<FileLock> taken_through(Id inode, uint64_t handle) const;
  void release(Id inode, uint64_t handle);

  // Without asking the database.
  bool holds(Id inode, uint64_t owner, bool is_flock) const;

  // For a commit: refuses with EIO if this session's locks on the inode have been taken from it.
  void check_held(Edit& edit, Id inode) const;

 private:
  using Holder = std::tuple<Id, uint64_t, bool>;

  bool change(Id inode, const FileLock& wanted);
  bool apply(Edit& edit, Id inode, const FileLock& wanted, bool& has_any) const;

  const Tables& tables_;
  Session& session_;
  // One change to an inode's locks at a time, so that `holders_` follows the commits' order.
  std::array<std::mutex, 64> changing_;
  mutable std::mutex mutex_;
  std::map<Holder, uint64_t> holders_;  // With the latest handle.
};

}  // namespace headrace::volume
