#include "base/random.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr uint64_t kRounds = 6;
// Narrower networks are visibly biased.
constexpr unsigned kLeastHalfBits = 3;

}  // namespace

Permutation::Permutation(uint64_t size, uint64_t key)
    : size_(size),
      key_(key),
      half_bits_(std::max(kLeastHalfBits, (static_cast<unsigned>(std::bit_width(size)) + 1) / 2)),
      half_mask_((uint64_t{1} << half_bits_) - 1) {}

uint64_t Permutation::round_value(uint64_t round, uint64_t half) const {
  return mix(key_, (half * kRounds) + round) & half_mask_;
}

uint64_t Permutation::operator()(uint64_t index) const {
  do {
    uint64_t left = index >> half_bits_;
    uint64_t right = index & half_mask_;
    for (uint64_t round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ round_value(round, right));
    }
    index = (left << half_bits_) | right;
  } while (index >= size_);
  return index;
}

uint64_t Permutation::inverse(uint64_t value) const {
  do {
    uint64_t left = value >> half_bits_;
    uint64_t right = value & half_mask_;
    for (uint64_t round = kRounds; round-- > 0;) {
      right = std::exchange(left, right ^ round_value(round, left));
    }
    value = (left << half_bits_) | right;
  } while (value >= size_);
  return value;
}

}  // namespace headrace
