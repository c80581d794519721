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
  int64_t pid = 0;  // 0 for one of another session.
};

// Thread-safe. Nothing waits for a lock here.
class Locks {
 public:
  Locks(const Tables& tables, Session& session) : tables_(tables), session_(session) {}

  // One that stands in the way of `wanted`.
  std::optional<FileLock> conflict(Id inode, const FileLock& wanted);

  // Takes, converts or with kNone gives up. False if another stands in the way.
  bool set(Id inode, const FileLock& wanted);

  // Without asking the database.
  bool holds(Id inode, uint64_t owner, bool is_flock) const;

  // For a commit: refuses with EIO if this session's locks on the inode have been taken from it.
  void check_held(Edit& edit, Id inode) const;

 private:
  using Holder = std::tuple<Id, uint64_t, bool>;

  bool apply(Edit& edit, Id inode, const FileLock& wanted, bool& has_any) const;

  const Tables& tables_;
  Session& session_;
  // One change to an inode's locks at a time, so that `holders_` follows the commits' order.
  std::array<std::mutex, 64> changing_;
  mutable std::mutex mutex_;
  std::set<Holder> holders_;
};

}  // namespace headrace::volume
