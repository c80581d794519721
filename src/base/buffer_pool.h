// Large buffers that are used again, because the page faults of a fresh one cost more than filling
// it. Thread-safe. A buffer may outlive its pool, and may be dropped in a forked child.
#pragma once

#include <memory>

#include "base/integers.h"

namespace headrace {

// Goes back to its pool when the last holder lets go.
using Buffer = std::shared_ptr<char>;

class BufferPool {
 public:
  // Keeps at most `idle_bytes` that nobody holds. Where use comes in waves, it also keeps what the
  // highest wave so far, up to `wave_bytes`, needed beyond what is held now.
  explicit BufferPool(uint64_t idle_bytes, uint64_t wave_bytes = 0);

  // At least `bytes`, uninitialized, and aligned to a cache line or from 32 KiB on to a page. The
  // buffer returned last is handed out first, since it is the likeliest to be in the processor's
  // cache.
  Buffer acquire(size_t bytes);

  // The capacity of the buffers that are held.
  uint64_t held_bytes() const;
  // And of those that it keeps for later.
  uint64_t idle_bytes() const;

 private:
  struct Shelf;
  std::shared_ptr<Shelf> shelf_;
};

}  // namespace headrace
