// How an object is cut into shards. Its cells go to the data shards in turn, so a short read
// touches one shard, and a long one reads no more around a lost shard than it would with it.
#pragma once

#include <algorithm>
#include <string>

#include "base/integers.h"

namespace headrace {

inline constexpr unsigned kMostDataShards = 24;
inline constexpr unsigned kMostParityShards = 6;

// With one data shard, the others are copies of it.
struct Scheme {
  unsigned data = 1;
  unsigned parity = 0;

  unsigned shards() const { return data + parity; }
  bool is_coded() const { return data > 1; }
  bool operator==(const Scheme&) const = default;
};

// An object has a checksum for each cell.
constexpr uint64_t cell_bytes_of(uint64_t object_bytes) {
  return object_bytes <= kMiB ? 16 * kKiB : 64 * kKiB;
}

// A stripe has a cell of each shard. Nothing is padded: a parity shard is as long as the first.
struct Striping {
  Scheme scheme;
  uint64_t object_bytes = 0;

  uint64_t cell_bytes() const { return cell_bytes_of(object_bytes); }
  uint64_t stripes() const { return divide_up(object_bytes, cell_bytes() * scheme.data); }
  // Whether the shard has the object's own bytes, which its checksums cover.
  bool is_plain(unsigned shard) const { return shard < scheme.data || !scheme.is_coded(); }

  // The object's bytes that a shard has in a stripe, or for parity as many. They may be none.
  Interval cell(uint64_t stripe, unsigned shard) const {
    const uint64_t begin =
        ((stripe * scheme.data) + (shard < scheme.data ? shard : 0)) * cell_bytes();
    return {std::min(begin, object_bytes), std::min(begin + cell_bytes(), object_bytes)};
  }

  uint64_t shard_bytes(unsigned shard) const {
    if (object_bytes == 0) return 0;
    return ((stripes() - 1) * cell_bytes()) + cell(stripes() - 1, shard).size();
  }
};

}  // namespace headrace
