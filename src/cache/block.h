// The unit of a node's cache and of placement: a block of one version of one object. Any of its 64
// slices may be present, so a small read fetches little.
#pragma once

#include <algorithm>
#include <string>

#include "base/integers.h"

namespace headrace {

inline constexpr uint64_t kBlockBytes = 2 * kMiB;
inline constexpr uint64_t kSliceBytes = kBlockBytes / 64;

using Slices = uint64_t;  // A bit for each.

struct ObjectVersion {
  std::string place;  // As it is typed.
  std::string version;
  uint64_t size = 0;

  uint64_t blocks() const { return divide_up(size, kBlockBytes); }
  uint64_t bytes_in(uint64_t block) const {
    return std::min(size - (block * kBlockBytes), kBlockBytes);
  }
  auto operator<=>(const ObjectVersion&) const = default;
};

// Of a range within a block, which is not empty.
inline Slices slices_of(Interval range) {
  const uint64_t first = range.begin / kSliceBytes;
  return (~Slices{0} >> (64 - (divide_up(range.end, kSliceBytes) - first))) << first;
}

inline Slices first_run_of(Slices slices) { return slices & ~(slices + (slices & -slices)); }

// From the first to the last of some slices, in a block of `bytes`.
inline Interval span_of(Slices slices, uint64_t bytes) {
  return {std::countr_zero(slices) * kSliceBytes,
          std::min(std::bit_width(slices) * kSliceBytes, bytes)};
}

inline uint64_t bytes_of(Slices slices, uint64_t bytes) {
  const uint64_t end = std::bit_width(slices) * kSliceBytes;
  return (std::popcount(slices) * kSliceBytes) - (end > bytes ? end - bytes : 0);
}

// Calls `visit(block, range within it)` for a range of an object.
template <typename Visit>
void for_each_block(Interval range, const Visit& visit) {
  for (uint64_t at = range.begin; at < range.end;) {
    const uint64_t start = at / kBlockBytes * kBlockBytes;
    const uint64_t end = std::min(range.end - start, kBlockBytes);
    visit(start / kBlockBytes, Interval{at - start, end});
    at = start + end;
  }
}

}  // namespace headrace
