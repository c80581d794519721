// Turns a decoded frame into floats, in the channels that are wanted.
#pragma once

#include <vector>

#include "media/ffmpeg/library.h"

namespace headrace::media::ffmpeg {

using Channels = std::vector<std::vector<float>>;

// Appends the frame's `samples` to each of `out`. One channel is copied to all. More are averaged
// into one or two by their places, without the low-frequency one. Otherwise channels keep their
// numbers, and those that the frame lacks are silent.
void mix(const AVFrame& frame, const Interval& samples, Channels& out);

}  // namespace headrace::media::ffmpeg
