// What the kernel was last told of each inode, so that an open can see that its caches are behind.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "base/interrupt.h"
#include "volume/records.h"

namespace headrace::fuse {

// Of a fixed size: an inode that is pushed out counts as behind. Thread-safe.
class Told {
 public:
  Told();

  // Attributes, which came with one of its names or alone.
  void note(const volume::Inode& inode, bool is_by_name);
  void note_write(volume::Id id, uint64_t end);

  // Whether the name that led to it may now lead elsewhere, or the kernel has another size.
  bool needs_lookup(const volume::Inode& now);
  bool has_old_attributes(const volume::Inode& now);

  // Whether the kernel's pages are of this version. If not, the caller must have them dropped, and
  // then say `note_pages`.
  bool has_pages(const volume::Inode& now);
  void note_pages(const volume::Inode& now);
  void forget_pages(volume::Id id);

  // The kernel looks a path up again after ESTALE, but only once. This is true at a thread's first
  // asking, and false at its second.
  bool may_refuse(pid_t thread, bool wants_to);

 private:
  struct Slot {
    volume::Id id = 0;
    uint64_t names = 0;  // A hash.
    uint64_t size = 0;
    int64_t changed_ns = 0;
    uint64_t pages = 0;  // A version.
  };

  Slot& slot_of(volume::Id id);

  std::mutex mutex_;
  std::vector<Slot> slots_;
  std::map<pid_t, Clock::time_point> refused_;
};

}  // namespace headrace::fuse
