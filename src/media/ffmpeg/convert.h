// Crops, resizes and turns a decoded frame, and makes it RGB, in one pass of integer arithmetic.
// Each component is resized from its own resolution, so colour is computed only for the result.
#pragma once

#include "media/ffmpeg/colours.h"
#include "media/ffmpeg/taps.h"
#include "media/ffmpeg/video_track.h"

namespace headrace::media::ffmpeg {

class Converter {
 public:
  Converter(const View& view, const Orientation& orientation);

  // A frame of another size than the view's source is stretched over it.
  void convert(const AVFrame& frame, std::span<char> out);

 private:
  // One direction of the stored frame.
  struct Direction {
    Axis axis;
    ptrdiff_t out_step = 0;  // In bytes, from one result to the next.
    // For the first component, and for the others.
    std::array<Sampling, 2> samplings;
    std::array<Taps, 2> taps;
  };

  void prepare(const AVFrame& frame);

  Filter filter_;
  Direction down_;
  Direction across_;
  ptrdiff_t out_start_ = 0;
  std::array<std::vector<uint16_t>, 3> unpacked_;
  std::vector<int32_t> sums_;
  std::vector<int16_t> band_;
  std::vector<int32_t> resized_;
};

}  // namespace headrace::media::ffmpeg
