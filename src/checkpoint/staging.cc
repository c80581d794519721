#include "checkpoint/staging.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/workers.h"

namespace headrace::checkpoint {
namespace {

// Long enough for a disk's full speed, and a part that S3 takes.
constexpr uint64_t kLargestSegmentBytes = 8 * kMiB;
constexpr uint64_t kPage = 4 * kKiB;
constexpr uint64_t kHugePage = 2 * kMiB;

char* map_aligned(uint64_t bytes) {
  void* mapped = ::mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const size_t skip = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  char* memory = static_cast<char*>(mapped) + skip;
  if (skip > 0) ::munmap(mapped, skip);
  ::munmap(memory + bytes, kHugePage - skip);
  ::madvise(memory, bytes, MADV_HUGEPAGE);
  // After a fork, such as a DataLoader's, every page would fault again at the next save.
  ::madvise(memory, bytes, MADV_DONTFORK);
  return memory;
}

}  // namespace

Staging::Staging(uint64_t limit_bytes)
    : segment_bytes_(std::clamp(std::bit_floor(limit_bytes / 8), kPage, kLargestSegmentBytes)),
      most_segments_(limit_bytes / segment_bytes_) {
  if (limit_bytes < kLeastBytes) {
    throw Error(Code::kUsage, "memory must be at least {}, not {}", format_size(kLeastBytes),
                format_size(limit_bytes));
  }
}

Staging::~Staging() {
  for (char* segment : all_) ::munmap(segment, segment_bytes_);
}

uint64_t Staging::allocated_bytes() const {
  const std::lock_guard lock(mutex_);
  return all_.size() * segment_bytes_;
}

Buffer Staging::acquire() {
  std::unique_lock lock(mutex_);
  wait_interruptibly(returned_, lock,
                     [this] { return !idle_.empty() || all_.size() < most_segments_; });
  if (idle_.empty()) idle_.push_back(all_.emplace_back(map_aligned(segment_bytes_)));
  char* segment = idle_.back();
  idle_.pop_back();
  lock.unlock();
  return {segment, [this](char* returned) {
            const std::lock_guard again(mutex_);
            idle_.push_back(returned);
            returned_.notify_one();
          }};
}

std::vector<std::span<char>> Staging::reserve(size_t segments, unsigned threads) {
  std::vector<Buffer> held(std::min(segments, most_segments_));
  for (Buffer& segment : held) segment = acquire();
  parallel_for(held.size(), threads, [&](size_t number) {
    for (uint64_t at = 0; at < segment_bytes_; at += kPage) held[number].get()[at] = 0;
  });
  std::vector<std::span<char>> places(held.size());
  for (size_t i = 0; i < held.size(); ++i) places[i] = {held[i].get(), segment_bytes_};
  return places;
}

}  // namespace headrace::checkpoint
