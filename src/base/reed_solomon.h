// A Reed-Solomon code over bytes, by ISA-L. Shards 0 to `data` - 1 are the data itself, and shard i
// beyond them is the sum over j of data shard j divided by (i XOR j), in the field of 256 with the
// polynomial 0x11D. That is a stored format. Any `data` shards give all the others.
#pragma once

#include <span>
#include <vector>

#include "base/integers.h"

namespace headrace {

// Computes some shards from others. Thread-safe.
class ShardCoder {
 public:
  // `sources` are the different numbers of as many shards as the code has data shards.
  ShardCoder(std::span<const unsigned> sources, std::span<const unsigned> wanted);

  // In the orders of the constructor. Each has `bytes`.
  void run(std::span<const char* const> sources, std::span<char* const> wanted, size_t bytes) const;

 private:
  std::vector<unsigned char> tables_;
};

}  // namespace headrace
