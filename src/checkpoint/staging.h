// The memory that a state is copied into: equal segments, each a part of a file. They are kept
// between saves, because the page faults of fresh memory cost several times the copy.
#pragma once

#include <span>
#include <vector>

#include "base/buffer_pool.h"
#include "base/interrupt.h"

namespace headrace::checkpoint {

// Thread-safe. It must outlive its segments.
class Staging {
 public:
  static constexpr uint64_t kLeastBytes = kMiB;

  explicit Staging(uint64_t limit_bytes);
  ~Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  uint64_t segment_bytes() const { return segment_bytes_; }
  size_t most_segments() const { return most_segments_; }
  uint64_t allocated_bytes() const;

  // Aligned to a page. Waits for one if the limit is reached.
  Buffer acquire();

  // Allocates and touches this many segments, as far as the limit allows. Returns where they are.
  std::vector<std::span<char>> reserve(size_t segments, unsigned threads);

 private:
  uint64_t segment_bytes_;
  size_t most_segments_;
  mutable std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<char*> all_;
  std::vector<char*> idle_;
};

}  // namespace headrace::checkpoint
