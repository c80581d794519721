// Runs the inputs through `examine` on many threads, and hands the samples over in order.
#pragma once

#include "dataset/media/media_manifest.h"
#include "prepare/media/examine.h"
#include "prepare/media/media_inputs.h"
#include "prepare/prepare.h"

namespace headrace::media_index {

class Survey {
 public:
  // Checks the options, and loads any tokenizer.
  Survey(const PrepareOptions& options, const Plugins& plugins);

  // With the tokenizer and its ids.
  MediaManifest start() const;

  // `take` gets each sample but for its holder's path, on the caller's thread. With `keeps_bytes`
  // each part still has its bytes, or a way to open them. Throws kInvalid if there is no sample.
  void run(const MediaInputs& inputs, bool keeps_bytes, const Progress& progress,
           const std::function<void(RawSample&)>& take);

  uint64_t skipped() const { return skipped_; }
  // A line for each sort.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  enum class OnError : std::uint8_t { kKeep, kSkip, kFail };

  bool admit(const RawSample& raw, Warnings& warnings);

  OnError on_error_ = OnError::kKeep;
  unsigned threads_;
  ExamineOptions examining_;
  uint64_t skipped_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace headrace::media_index
