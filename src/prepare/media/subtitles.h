// SubRip and WebVTT subtitles.
#pragma once

#include "media/sample.h"

namespace headrace::media_index {

struct Subtitle {
  uint64_t start_us = 0;
  uint64_t end_us = 0;
  std::string text;  // Without markup. Each line ends in a newline.
};

// By their starts, and without those that have no text. Throws kInvalid, with the line and cause.
std::vector<Subtitle> read_subtitles(std::string_view text);

}  // namespace headrace::media_index
