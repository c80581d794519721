// Changes a sound's rate by a windowed sinc. It has no state: each result is a fixed sum over the
// inputs around it, so a track resampled in pieces equals the track resampled whole.
#pragma once

#include <span>
#include <vector>

#include "base/integers.h"

namespace headrace::media::ffmpeg {

class Resampler {
 public:
  // Throws kUsage if the rate would fall more than 1,024 times.
  Resampler(uint32_t from_rate, uint32_t to_rate);

  bool converts(uint32_t from_rate, uint32_t to_rate) const {
    return uint64_t{from_rate} * up_ == uint64_t{to_rate} * down_;
  }

  // The inputs that `result` needs start here, perhaps before zero, and are `taps` long.
  int64_t first_input(uint64_t result) const {
    return static_cast<int64_t>(result * down_ / up_) - lead_;
  }
  size_t taps() const { return taps_; }
  // How many results lie before this input.
  uint64_t results_before(uint64_t input) const { return divide_up(input * up_, down_); }

  // `in` starts at `first_input(first_result)`.
  void resample(const float* in, uint64_t first_result, std::span<float> out) const;

 private:
  uint64_t up_;
  uint64_t down_;
  uint64_t phases_ = 1;  // If fewer than `up_`, results are interpolated between two.
  int64_t lead_ = 0;
  size_t taps_ = 1;
  std::vector<float> weights_;  // For each phase, and for one more.
};

}  // namespace headrace::media::ffmpeg
