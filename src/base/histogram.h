// Counts of values in bins that are at most an eighth wide, for quantiles in constant memory.
#pragma once

#include <algorithm>
#include <array>

#include "base/integers.h"

namespace headrace {

class Histogram {
 public:
  // Values from 2^44 on count as that.
  void add(uint64_t value) {
    ++bins_[bin_of(value)];
    ++count_;
    sum_ += value;
    most_ = std::max(most_, value);
  }

  uint64_t count() const { return count_; }
  uint64_t sum() const { return sum_; }
  uint64_t most() const { return most_; }
  // The middle of the bin that has it. 0 if there are no values.
  double quantile(double fraction) const;
  // Of the values with `digits` binary digits.
  uint64_t count_with_digits(unsigned digits) const;

  static constexpr unsigned kMostDigits = 44;

 private:
  static size_t bin_of(uint64_t value) {
    value = std::min(value, (uint64_t{1} << kMostDigits) - 1);
    const auto shift = static_cast<unsigned>(std::bit_width(value | 8U)) - 4;
    return (size_t{8} * shift) + (value >> shift);
  }
  static Interval values_in(size_t bin);

  std::array<uint64_t, size_t{8} * (kMostDigits - 2)> bins_{};
  uint64_t count_ = 0;
  uint64_t sum_ = 0;
  uint64_t most_ = 0;
};

}  // namespace headrace
