#include "base/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <new>

#include "base/process.h"

namespace headrace {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kPage = 4 * kKiB;
constexpr size_t kHugePage = 2 * kMiB;

struct Free {
  void operator()(char* memory) const { std::free(memory); }
};

struct Allocation {
  std::unique_ptr<char, Free> memory;
  size_t capacity = 0;
};

// Eight sizes to each power of two, so that requests of nearly equal size share buffers.
size_t capacity_for(size_t bytes) {
  const size_t unit = std::max(kCacheLine, std::bit_floor(bytes) / 8);
  return divide_up(std::max<size_t>(bytes, 1), unit) * unit;
}

char* allocate(size_t capacity) {
  auto* memory =
      static_cast<char*>(std::aligned_alloc(capacity >= 8 * kPage ? kPage : kCacheLine, capacity));
  if (memory == nullptr) throw std::bad_alloc();
  if (capacity >= 2 * kHugePage) {  // Only advice: fewer faults, and fewer misses of the TLB.
    const size_t skip = kHugePage - (reinterpret_cast<uintptr_t>(memory) % kHugePage);
    ::madvise(memory + skip, (capacity - skip) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return memory;
}

}  // namespace

struct BufferPool::Shelf {
  Allocation take(size_t capacity) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find_if(
        idle.rbegin(), idle.rend(),
        [&](const Allocation& candidate) { return candidate.capacity == capacity; });
    if (found == idle.rend()) return {};
    Allocation allocation = std::move(*found);
    idle.erase(std::next(found).base());
    idle_bytes -= capacity;
    return allocation;
  }

  void put(Allocation allocation) {
    if (generation != fork_generation()) return;
    held_bytes -= allocation.capacity;
    const std::lock_guard lock(mutex);
    idle_bytes += allocation.capacity;
    idle.push_back(std::move(allocation));
    while (idle_bytes > idle_limit_bytes) {
      idle_bytes -= idle.front().capacity;
      idle.pop_front();
    }
  }

  uint64_t generation = fork_generation();
  uint64_t idle_limit_bytes = 0;
  std::atomic<uint64_t> held_bytes{0};
  std::mutex mutex;
  std::deque<Allocation> idle;
  uint64_t idle_bytes = 0;
};

BufferPool::BufferPool(uint64_t idle_bytes) : shelf_(std::make_shared<Shelf>()) {
  shelf_->idle_limit_bytes = idle_bytes;
}

Buffer BufferPool::acquire(size_t bytes) {
  const size_t capacity = capacity_for(bytes);
  char* memory = shelf_->take(capacity).memory.release();
  if (memory == nullptr) memory = allocate(capacity);
  shelf_->held_bytes += capacity;
  return {memory, [home = std::weak_ptr(shelf_), capacity](char* returned) {
            Allocation allocation{std::unique_ptr<char, Free>(returned), capacity};
            if (const auto shelf = home.lock()) shelf->put(std::move(allocation));
          }};
}

uint64_t BufferPool::held_bytes() const { return shelf_->held_bytes; }

}  // namespace headrace
