// Finds the wanted frames of a video, and decodes as little else as it can.
#pragma once

#include "media/job.h"

namespace headrace::media::ffmpeg {

void extract_frames(const Input& input, const Job& job, const Timeline& timeline,
                    std::span<char> out);

}  // namespace headrace::media::ffmpeg
