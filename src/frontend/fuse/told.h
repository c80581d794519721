// What the kernel was last told of each inode, so that an open can see that its caches are behind.
#pragma once

#include <mutex>
#include <vector>

#include "base/interrupt.h"
#include "volume/records.h"

namespace headrace::fuse {

// Of a fixed size: an inode that is pushed out counts as behind. Thread-safe.
class Told {
 public:
  // `ttl` is how long the kernel keeps a name.
  explicit Told(Duration ttl);

  // Attributes, which came with one of its names or alone.
  void note(const volume::Inode& inode, bool is_by_name);
  void note_write(volume::Id id, uint64_t end);

  // Whether the name that led to it may now lead elsewhere, or the kernel has checked other
  // permissions, or has another size.
  bool needs_lookup(const volume::Inode& now);
  bool has_old_attributes(const volume::Inode& now);

  // 0 if the kernel's pages are of these bytes. If not, an open must make it drop them, which it
  // does after the answer; the next request on that handle passes the result to `confirm_pages`.
  uint64_t renew_pages(const volume::Inode& now);
  void confirm_pages(volume::Id id, uint64_t renewal);

 private:
  struct Slot {
    volume::Id id = 0;
    uint64_t size = kNever;
    int64_t changed_ns = 0;
    Clock::time_point old_name_until;
    // These are hashes, and 0 for none.
    uint64_t names = 0;
    uint64_t access = 0;
    uint64_t pages = 0;
    uint64_t coming_pages = 0;
  };

  Slot& slot_of(volume::Id id);

  Duration ttl_;
  std::mutex mutex_;
  std::vector<Slot> slots_;
};

}  // namespace headrace::fuse
