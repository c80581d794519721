// Memory for one transfer at a time.
#pragma once

#include <sys/mman.h>

#include <span>

#include "base/error.h"
#include "net/rdma/window.h"

namespace headrace::rdma {

// A peer that stalls may go on with a transfer long after we have given up. So a buffer is never
// unmapped, and one whose transfer did not end in order is emptied and never used again.
inline std::span<char> new_buffer() {
  void* memory = ::mmap(nullptr, kMostBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw system_error(errno, "get memory for", "a transfer");
  ::madvise(memory, kMostBytes, MADV_HUGEPAGE);
  return {static_cast<char*>(memory), kMostBytes};
}

// It then takes no memory, and reads as zeros.
inline void empty_buffer(char* buffer) { ::madvise(buffer, kMostBytes, MADV_DONTNEED); }

}  // namespace headrace::rdma
