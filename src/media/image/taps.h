// Which pixels make each pixel of a resized picture, along one axis. It is all in integers.
#pragma once

#include "media/job.h"

namespace headrace::media::image {

inline constexpr int kWeightBits = 14;

// One axis of a View.
struct Axis {
  uint32_t source = 0;
  Interval region;
  uint32_t scaled = 0;
  Interval window;
};

struct Taps {
  struct Run {
    uint32_t first = 0;  // From the start of `span`.
    uint32_t count = 0;
    uint32_t offset = 0;  // Of its weights, which add up to 1 << kWeightBits.
  };

  Interval span;          // Of the source: all that the runs read.
  std::vector<Run> runs;  // One for each pixel of the window.
  std::vector<int16_t> weights;
};

// With a `reduction`, the taps read a source each of whose pixels is the mean of so many, and
// estimate what the filter would make of the whole one.
Taps make_taps(const Axis& axis, Filter filter, uint32_t reduction);

}  // namespace headrace::media::image
