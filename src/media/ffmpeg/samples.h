// Cuts a window from a clip's sound, in memory that does not grow with the track or the window.
#pragma once

#include "media/job.h"

namespace headrace::media::ffmpeg {

// A sound is its samples, one after the other. A video's track is placed by its timestamps: sample
// 0 is at the first frame, and a gap of over a tenth of a second is silence.
void extract_samples(const Input& input, const Job& job, std::span<char> out);

}  // namespace headrace::media::ffmpeg
