// Streams one model of a checkpoint into a Hugging Face folder.
#pragma once

#include "checkpoint/checkpoint.h"

namespace headrace::checkpoint {

struct MergeOptions {
  // The key of the state that has the model. By default "model", or the only one there is.
  std::optional<std::string> key;
  std::optional<std::string> config;  // The text of config.json, in place of the one saved.
  uint64_t shard_bytes = 5'000'000'000;
  uint64_t memory_bytes = 256 * kMiB;
};

struct Merged {
  std::string key;
  uint64_t tensors = 0;
  uint64_t bytes = 0;
  std::vector<std::string> files;
  bool has_config = false;
};

// `output` may hold other files, such as a tokenizer's, but no weights. The file that
// `from_pretrained` looks for is written last.
Merged merge(Checkpoint& checkpoint, const Place& output, const MergeOptions& options,
             const Progress& progress);

}  // namespace headrace::checkpoint
