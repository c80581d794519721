// Action tokens in JSON: an array of ids, or of {"start": SECONDS, "end": SECONDS, "tokens": IDS}.
#pragma once

#include "media/sample.h"

namespace headrace::media_index {

struct Actions {
  std::vector<uint32_t> tokens;
  std::vector<media::Cue> cues;  // By their starts. One with no "end" ends as it starts.
};

// Whether `text` starts as an array does.
bool starts_array(std::string_view text);

// Throws kInvalid, with the place and the cause.
Actions read_actions(std::string_view text);

}  // namespace headrace::media_index
