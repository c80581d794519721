#include "base/histogram.h"

namespace headrace {

Interval Histogram::values_in(size_t bin) {
  if (bin < 8) return {bin, bin + 1};
  const size_t shift = (bin / 8) - 1;
  return {(8 + (bin % 8)) << shift, (9 + (bin % 8)) << shift};
}

double Histogram::quantile(double fraction) const {
  uint64_t below = 0;
  for (size_t bin = 0; bin < bins_.size() && count_ > 0; ++bin) {
    below += bins_[bin];
    if (below == 0 || static_cast<double>(below) < fraction * static_cast<double>(count_)) continue;
    const Interval values = values_in(bin);
    return std::min(static_cast<double>(values.begin + values.end - 1) / 2,
                    static_cast<double>(most_));
  }
  return 0;
}

uint64_t Histogram::count_with_digits(unsigned digits) const {
  uint64_t count = 0;
  for (size_t bin = 0; bin < bins_.size(); ++bin) {
    if (std::bit_width(values_in(bin).begin) == digits) count += bins_[bin];
  }
  return count;
}

}  // namespace headrace
