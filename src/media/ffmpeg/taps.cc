#include "media/ffmpeg/taps.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace headrace::media::ffmpeg {
namespace {

// Positions have 16 bits of fraction. A sample's centre is half a unit past its number.
constexpr int64_t kOne = 1 << 16;

int64_t kernel(Filter filter, int64_t x) {
  if (filter == Filter::kBilinear) return std::max<int64_t>(kOne - x, 0);
  const int64_t square = x * x / kOne;
  const int64_t cube = square * x / kOne;
  if (x < kOne) return (((3 * cube) - (5 * square)) / 2) + kOne;
  return x < 2 * kOne ? (((5 * square) - cube) / 2) - (4 * x) + (2 * kOne) : 0;
}

}  // namespace

Taps::Taps(const Axis& axis, const Sampling& sampling, Filter filter) {
  const int64_t step = int64_t{1} << sampling.shift;
  // In the stored frame's pixels, of a place that is given in halves of the scaled picture's.
  const auto locate = [&](uint64_t halves) {
    const Uint128 along =
        (Uint128{axis.region.begin} * 2 * axis.scaled) + (Uint128{halves} * axis.region.size());
    const auto at = static_cast<int64_t>(along * sampling.pixels * kOne /
                                         (Uint128{axis.scaled} * 2 * axis.source));
    return axis.is_mirrored ? (sampling.pixels * kOne) - at : at;
  };
  const int64_t one_end = locate(0);
  const int64_t other_end = locate(uint64_t{2} * axis.scaled);
  const int64_t last = (sampling.pixels - 1) / step;
  const int64_t lowest = std::min(std::min(one_end, other_end) / step / kOne, last);
  const int64_t highest =
      std::clamp((std::max(one_end, other_end) - 1) / step / kOne, lowest, last);
  const int64_t width = std::max(std::abs(other_end - one_end) / axis.scaled / step, kOne);
  const int64_t reach = filter == Filter::kBicubic ? 2 * width : width;
  const int64_t siting = sampling.is_cosited ? (step - 1) * kOne / 2 : 0;

  std::vector<int64_t> weights;
  for (uint64_t result = axis.window.begin; result < axis.window.end; ++result) {
    const int64_t centre = (locate((2 * result) + 1) + siting) / step;
    const int64_t from = std::clamp((centre - reach + (kOne / 2)) / kOne, lowest, highest);
    const int64_t to = std::clamp((centre + reach - (kOne / 2) - 1) / kOne, from, highest);
    weights.clear();
    for (int64_t sample = from; sample <= to; ++sample)
      weights.push_back(
          kernel(filter, std::abs((sample * kOne) + (kOne / 2) - centre) * kOne / width));
    add(static_cast<uint32_t>(from), weights);
  }
}

// Running totals are rounded, not weights, so that thousands of small ones still add up.
void Taps::add(uint32_t first, std::span<const int64_t> weights) {
  const int64_t total = std::reduce(weights.begin(), weights.end());
  int64_t running = 0;
  int64_t given = 0;
  for (const int64_t weight : weights) {
    running += weight;
    const int64_t due = total > 0 ? ((running * (1 << kBits)) + (total / 2)) / total : 1 << kBits;
    weights_.push_back(static_cast<int16_t>(due - given));
    given = due;
  }
  firsts_.push_back(first);
  starts_.push_back(weights_.size());
  used_ = {std::min<uint64_t>(used_.begin, first),
           std::max<uint64_t>(used_.end, first + weights.size())};
}

}  // namespace headrace::media::ffmpeg
