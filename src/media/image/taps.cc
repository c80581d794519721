#include "media/image/taps.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace headrace::media::image {
namespace {

constexpr int kFractionBits = 16;
constexpr int64_t kOne = int64_t{1} << kFractionBits;

// Weights of any sum, for consecutive pixels.
struct Curve {
  int64_t first = 0;
  std::vector<int64_t> values;
};

// Catmull and Rom's spline.
int64_t cubic(int64_t distance) {
  const int64_t square = (distance * distance) >> kFractionBits;
  const int64_t cube = (square * distance) >> kFractionBits;
  if (distance < kOne) return kOne + (((3 * cube) - (5 * square)) / 2);
  return (2 * kOne) - (4 * distance) + (((5 * square) - cube) / 2);
}

// Places are counted in units of which a source pixel has 2 * scaled, and a scaled one 2 * region,
// so that the centres of both are whole.
void sample_filter(const Axis& axis, Filter filter, uint64_t pixel, Curve& curve) {
  const auto region = static_cast<int64_t>(axis.region.size());
  const int64_t scaled = axis.scaled;
  const int64_t width = 2 * std::max(region, scaled);
  const int64_t reach = filter == Filter::kBicubic ? 2 * width : width;
  const int64_t centre = ((2 * static_cast<int64_t>(pixel)) + 1) * region;
  const int64_t first = std::max<int64_t>(centre - reach + scaled, 0) / (2 * scaled);
  const int64_t inverse = (int64_t{1} << 60) / width;

  curve.first = static_cast<int64_t>(axis.region.begin) + first;
  curve.values.clear();
  const int64_t end = std::min(centre + reach, 2 * region * scaled);
  for (int64_t place = ((2 * first) + 1) * scaled; place < end; place += 2 * scaled) {
    const int64_t distance = (std::abs(place - centre) * inverse) >> (60 - kFractionBits);
    curve.values.push_back(filter == Filter::kBicubic ? cubic(distance) : kOne - distance);
  }
}

// Each lost pixel is taken to lie on the parabola that has the means of its own square and of the
// two beside it, and so hands its weight to those three. A filter laid straight on the means would
// blur twice, and would misplace the edges of a region that cuts a square.
void reduce(const Curve& whole, int64_t reduction, int64_t last, Curve& reduced) {
  reduced.first = std::max<int64_t>((whole.first / reduction) - 1, 0);
  int64_t square = whole.first / reduction;
  int64_t phase = whole.first % reduction;
  const int64_t end = ((whole.first + std::ssize(whole.values) - 1) / reduction) + 2;
  reduced.values.assign(static_cast<size_t>(std::min(end, last + 1) - reduced.first), 0);
  const auto add = [&](int64_t pixel, int64_t weight) {
    reduced.values[static_cast<size_t>(std::clamp<int64_t>(pixel, 0, last) - reduced.first)] +=
        weight;
  };
  const int64_t unit = 24 * reduction * reduction;
  for (const int64_t weight : whole.values) {
    const int64_t offset = (2 * phase) + 1 - reduction;  // From the middle, in half pixels.
    const int64_t slope = 6 * reduction * offset;
    const int64_t bend = (3 * offset * offset) + 1 - (reduction * reduction);
    add(square - 1, weight * (bend - slope));
    add(square, weight * (unit - (2 * bend)));
    add(square + 1, weight * (bend + slope));
    if (++phase == reduction) {
      phase = 0;
      ++square;
    }
  }
}

// It is the running sum that is rounded, so that errors do not add up over many small weights.
void append_run(const Curve& curve, Taps& taps) {
  constexpr int kShift = 61 - kWeightBits;
  const int64_t inverse =
      (int64_t{1} << 61) / std::accumulate(curve.values.begin(), curve.values.end(), int64_t{0});
  Taps::Run run{static_cast<uint32_t>(curve.first), 0, static_cast<uint32_t>(taps.weights.size())};
  int64_t sum = 0;
  int64_t given = 0;
  for (const int64_t value : curve.values) {
    sum += value;
    const int64_t due = ((sum * inverse) + (int64_t{1} << (kShift - 1))) >> kShift;
    if (due == given && taps.weights.size() == run.offset) {
      ++run.first;
    } else {
      taps.weights.push_back(static_cast<int16_t>(due - given));
    }
    given = due;
  }
  while (taps.weights.back() == 0) taps.weights.pop_back();
  run.count = static_cast<uint32_t>(taps.weights.size()) - run.offset;
  taps.runs.push_back(run);
}

}  // namespace

Taps make_taps(const Axis& axis, Filter filter, uint32_t reduction) {
  Taps taps{.span = {kNever, 0}};
  taps.runs.reserve(axis.window.size());
  Curve whole;
  Curve reduced;
  for (uint64_t pixel = axis.window.begin; pixel < axis.window.end; ++pixel) {
    sample_filter(axis, filter, pixel, whole);
    if (reduction > 1) reduce(whole, reduction, (axis.source - 1) / reduction, reduced);
    append_run(reduction > 1 ? reduced : whole, taps);
    const Taps::Run& run = taps.runs.back();
    taps.span = {std::min<uint64_t>(taps.span.begin, run.first),
                 std::max<uint64_t>(taps.span.end, run.first + run.count)};
  }
  for (Taps::Run& run : taps.runs) run.first -= static_cast<uint32_t>(taps.span.begin);
  return taps;
}

}  // namespace headrace::media::image
