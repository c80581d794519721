// A sound's rate, channels and length.
#pragma once

#include "media/decode.h"

namespace headrace::media::ffmpeg {

// It decodes one frame and times the packets, or decodes all where they have no usable times.
Probe probe_sound(const Input& input);

// Sets the rate and channels of a video's sound track, unless it is empty.
void probe_sound_track(const Input& input, Facts& facts);

}  // namespace headrace::media::ffmpeg
