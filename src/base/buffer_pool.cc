#include "base/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <new>
#include <vector>

#include "base/process.h"

namespace headrace {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kPage = 4 * kKiB;
constexpr size_t kHugePage = 2 * kMiB;

// In the heap, large buffers of many sizes that many threads take and free leave holes that grow
// for as long as the process lives. The address sanitizer guards only the heap.
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kSmallestMapped = kNever;
#else
constexpr size_t kSmallestMapped = 64 * kKiB;
#endif

struct Free {
  void operator()(char* memory) const {
    if (capacity >= kSmallestMapped) {
      ::munmap(memory, capacity);
    } else {
      std::free(memory);
    }
  }

  size_t capacity = 0;
};

using Allocation = std::unique_ptr<char, Free>;

size_t capacity_of(const Allocation& allocation) { return allocation.get_deleter().capacity; }

// Eight sizes to each power of two, so that requests of nearly equal size share buffers.
size_t capacity_for(size_t bytes) {
  const size_t unit = std::max(kCacheLine, std::bit_floor(bytes) / 8);
  return divide_up(std::max<size_t>(bytes, 1), unit) * unit;
}

Allocation allocate(size_t capacity) {
  void* memory =
      capacity >= kSmallestMapped
          ? ::mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
          : std::aligned_alloc(capacity >= 8 * kPage ? kPage : kCacheLine, capacity);
  if (memory == nullptr || memory == MAP_FAILED) throw std::bad_alloc();
  // Only advice: fewer faults, and fewer misses of the TLB.
  if (capacity >= 2 * kHugePage) ::madvise(memory, capacity, MADV_HUGEPAGE);
  return {static_cast<char*>(memory), Free{capacity}};
}

}  // namespace

struct BufferPool::Shelf {
  Allocation take(size_t capacity) {
    std::vector<Allocation> surplus;  // Freed after the lock is.
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find(idle.rbegin(), idle.rend(), capacity, capacity_of);
    Allocation allocation;
    if (found == idle.rend()) {
      allocation = allocate(capacity);
    } else {
      allocation = std::move(*found);
      idle.erase(std::next(found).base());
      idle_bytes -= capacity;
    }
    held_bytes += capacity;
    wave_bytes = std::min(std::max(wave_bytes, held_bytes.load()), wave_limit_bytes);
    surplus = trim();
    return allocation;
  }

  void put(Allocation allocation) {
    if (generation != fork_generation()) return;
    std::vector<Allocation> surplus;
    const std::lock_guard lock(mutex);
    held_bytes -= capacity_of(allocation);
    idle_bytes += capacity_of(allocation);
    idle.push_back(std::move(allocation));
    surplus = trim();
  }

  std::vector<Allocation> trim() {
    const uint64_t limit = idle_limit_bytes + wave_bytes - std::min(wave_bytes, held_bytes.load());
    std::vector<Allocation> surplus;
    for (; idle_bytes > limit; idle.pop_front()) {
      idle_bytes -= capacity_of(idle.front());
      surplus.push_back(std::move(idle.front()));
    }
    return surplus;
  }

  uint64_t generation = fork_generation();
  uint64_t idle_limit_bytes = 0;
  uint64_t wave_limit_bytes = 0;
  std::atomic<uint64_t> held_bytes{0};
  std::mutex mutex;
  std::deque<Allocation> idle;
  uint64_t idle_bytes = 0;
  uint64_t wave_bytes = 0;
};

BufferPool::BufferPool(uint64_t idle_bytes, uint64_t wave_bytes)
    : shelf_(std::make_shared<Shelf>()) {
  shelf_->idle_limit_bytes = idle_bytes;
  shelf_->wave_limit_bytes = wave_bytes;
}

Buffer BufferPool::acquire(size_t bytes) {
  const size_t capacity = capacity_for(bytes);
  return {shelf_->take(capacity).release(),
          [home = std::weak_ptr(shelf_), capacity](char* returned) {
            Allocation allocation(returned, Free{capacity});
            if (const auto shelf = home.lock()) shelf->put(std::move(allocation));
          }};
}

uint64_t BufferPool::idle_bytes() const {
  const std::lock_guard lock(shelf_->mutex);
  return shelf_->idle_bytes;
}

uint64_t BufferPool::held_bytes() const { return shelf_->held_bytes; }

}  // namespace headrace
