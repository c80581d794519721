// Finds what each part is, and all that the index holds of it.
#pragma once

#include "prepare/media/raw_sample.h"
#include "prepare/plugins.h"

namespace headrace::media_index {

struct ExamineOptions {
  std::optional<Tokenizer> tokenizer;
  bool keeps_crlf = false;
  bool keeps_bytes = false;  // As far as memory allows, for a caller that copies them.
};

// Completes the samples' entries. A part that is at fault gets a `problem`; all else throws.
void examine(std::span<RawSample> samples, const ExamineOptions& options);

}  // namespace headrace::media_index
