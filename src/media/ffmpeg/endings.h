// FFmpeg takes most files that are cut short for shorter clips. Their containers know better.
#pragma once

#include "media/facts.h"

namespace headrace::media::ffmpeg {

// Throws kInvalid if the container says that more should follow. A file that was written to a pipe
// states no length, and passes.
void check_ending(const Input& input, std::string_view container);

}  // namespace headrace::media::ffmpeg
