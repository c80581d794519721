#include "media/ffmpeg/resampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/error.h"
#include "base/vectorized.h"

namespace headrace::media::ffmpeg {
namespace {

// FFmpeg's defaults, so that results are near those of tools that use it.
constexpr double kZeroCrossings = 16;
constexpr double kCutoff = 0.97;
constexpr double kKaiserBeta = 9;

constexpr uint64_t kMostPhases = 1024;
constexpr uint64_t kMostReduction = 1024;
constexpr size_t kLanes = 8;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float)), aligned(4), may_alias));

// The C library's functions round otherwise from one version and processor to the next. Sums and
// products do not.
template <size_t Terms>
double polynomial(const std::array<double, Terms>& coefficients, double x) {
  double sum = 0;
  for (size_t term = Terms; term-- > 0;) sum = (sum * x) + coefficients[term];
  return sum;
}

template <size_t Terms>
constexpr std::array<double, Terms> series(double (*ratio)(double)) {
  std::array<double, Terms> coefficients = {1};
  for (size_t term = 1; term < Terms; ++term)
    coefficients[term] = coefficients[term - 1] * ratio(static_cast<double>(term));
  return coefficients;
}

double sinc(double x) {
  constexpr auto kSinc = series<9>([](double n) { return -1 / (2 * n * ((2 * n) + 1)); });
  if (x == 0) return 1;
  const double turns = std::floor(x + 0.5);
  const double angle = (x - turns) * std::numbers::pi;
  const double sine = angle * polynomial(kSinc, angle * angle);
  return (static_cast<int64_t>(turns) % 2 == 0 ? sine : -sine) / (x * std::numbers::pi);
}

double kaiser(double x) {
  constexpr auto kBessel = series<20>([](double n) { return 1 / (n * n); });
  return x * x < 1 ? polynomial(kBessel, kKaiserBeta * kKaiserBeta * (1 - (x * x)) / 4) : 0;
}

// The order of its additions is the same with any width of register.
float dot(const float* samples, const float* weights, size_t taps) {
  Lanes sum{};
  for (size_t tap = 0; tap < taps; tap += kLanes)
    sum += *reinterpret_cast<const Lanes*>(samples + tap) *
           *reinterpret_cast<const Lanes*>(weights + tap);
  return ((sum[0] + sum[4]) + (sum[2] + sum[6])) + ((sum[1] + sum[5]) + (sum[3] + sum[7]));
}

}  // namespace

Resampler::Resampler(uint32_t from_rate, uint32_t to_rate)
    : up_(to_rate / std::gcd(from_rate, to_rate)), down_(from_rate / std::gcd(from_rate, to_rate)) {
  if (up_ == down_) return;
  if (down_ > up_ * kMostReduction) {
    throw Error(Code::kUsage, "a rate of {} Hz is over {} times below the sound's {} Hz", to_rate,
                kMostReduction, from_rate);
  }
  const double band =
      std::min(kCutoff * static_cast<double>(up_) / static_cast<double>(down_), 1.0);
  const double reach = kZeroCrossings / band;
  taps_ = divide_up(2 * static_cast<uint64_t>(std::ceil(reach)), kLanes) * kLanes;
  lead_ = static_cast<int64_t>(taps_ / 2) - 1;
  phases_ = std::min(up_, divide_up(kMostPhases * up_, std::max(up_, down_)));

  std::vector<double> row(taps_);
  for (uint64_t phase = 0; phase <= phases_; ++phase) {
    const double centre =
        static_cast<double>(lead_) + (static_cast<double>(phase) / static_cast<double>(phases_));
    double total = 0;
    for (size_t tap = 0; tap < taps_; ++tap) {
      const double distance = static_cast<double>(tap) - centre;
      row[tap] = sinc(distance * band) * kaiser(distance / reach);
      total += row[tap];
    }
    for (const double weight : row) weights_.push_back(static_cast<float>(weight / total));
  }
}

void Resampler::resample(const float* in, uint64_t first_result, std::span<float> out) const {
  if (up_ == down_) {
    std::copy_n(in, out.size(), out.data());
    return;
  }
  vectorized([=, this] {
    const uint64_t whole_step = down_ / up_;
    const uint64_t part_step = down_ % up_;
    const float* samples = in;
    uint64_t part = first_result * down_ % up_;
    for (float& result : out) {
      if (phases_ == up_) {
        result = dot(samples, &weights_[part * taps_], taps_);
      } else {
        const float* weights = &weights_[part * phases_ / up_ * taps_];
        const float before = dot(samples, weights, taps_);
        const float after = dot(samples, weights + taps_, taps_);
        const float along = static_cast<float>(part * phases_ % up_) / static_cast<float>(up_);
        result = before + ((after - before) * along);
      }
      part += part_step;
      samples += whole_step + (part >= up_ ? 1 : 0);
      part -= part >= up_ ? up_ : 0;
    }
  });
}

}  // namespace headrace::media::ffmpeg
