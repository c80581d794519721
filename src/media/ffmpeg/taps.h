// The weights by which one axis of a plane is cropped and resized, in integers alone.
#pragma once

#include "media/job.h"

namespace headrace::media::ffmpeg {

// One direction of a View.
struct Axis {
  uint32_t source = 0;
  Interval region;
  uint32_t scaled = 0;
  Interval window;
  bool is_mirrored = false;  // The stored samples run the other way.
};

// How a plane's samples lie along it.
struct Sampling {
  uint32_t pixels = 0;      // Of the stored frame, which are stretched over the axis's source.
  uint32_t shift = 0;       // A sample covers 2^shift of them.
  bool is_cosited = false;  // It lies on the first of those, and not in their middle.

  bool operator==(const Sampling&) const = default;
};

class Taps {
 public:
  static constexpr int kBits = 14;  // A result's weights add up to 2^kBits.

  Taps() = default;
  Taps(const Axis& axis, const Sampling& sampling, Filter filter);

  // Results are numbered from the window's start.
  size_t size() const { return firsts_.size(); }
  uint32_t first(size_t result) const { return firsts_[result]; }
  std::span<const int16_t> weights(size_t result) const {
    return std::span(weights_).subspan(starts_[result], starts_[result + 1] - starts_[result]);
  }
  // The samples that any result needs.
  const Interval& used() const { return used_; }

 private:
  void add(uint32_t first, std::span<const int64_t> weights);

  std::vector<uint32_t> firsts_;
  std::vector<size_t> starts_ = {0};
  std::vector<int16_t> weights_;
  Interval used_ = {kNever, 0};
};

}  // namespace headrace::media::ffmpeg
