// Randomness that repeats, specified in integers because the batch order is a stored format.
#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "base/integers.h"

namespace headrace {

// SplitMix64: `mix(key, i)` is output i of the generator seeded with `key`. It also derives keys.
constexpr uint64_t mix(uint64_t key, uint64_t index) {
  uint64_t z = key + ((index + 1) * 0x9e3779b97f4a7c15);
  z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27U)) * 0x94d049bb133111eb;
  return z ^ (z >> 31U);
}

// A key for one purpose or name.
constexpr uint64_t derive(uint64_t key, std::string_view label) {
  for (const char letter : label) key = mix(key, static_cast<unsigned char>(letter));
  return key;
}

// Maps a uniform 64-bit value into [0, bound).
constexpr uint64_t scale_to(uint64_t value, uint64_t bound) {
  return static_cast<uint64_t>((Uint128{value} * bound) >> 64U);
}

// Fisher and Yates's shuffle.
template <typename T>
void shuffle(std::span<T> items, uint64_t key) {
  for (size_t i = items.size(); i > 1; --i) {
    std::swap(items[i - 1], items[scale_to(mix(key, i), i)]);
  }
}

// A keyed permutation of [0, size) that needs no table: a Feistel network, with cycle walking.
class Permutation {
 public:
  Permutation(uint64_t size, uint64_t key);

  uint64_t operator()(uint64_t index) const;
  uint64_t inverse(uint64_t value) const;

 private:
  uint64_t round_value(uint64_t round, uint64_t half) const;

  uint64_t size_;
  uint64_t key_;
  unsigned half_bits_;
  uint64_t half_mask_;
};

}  // namespace headrace
