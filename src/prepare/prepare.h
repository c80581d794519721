// Turns text or conversations into a dataset. docs/prepare.md is the manual.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "prepare/chat.h"
#include "prepare/extract.h"
#include "prepare/plugins.h"

namespace headrace {

struct PrepareOptions {
  std::vector<std::string> inputs;
  std::string output;
  TokenizerOptions tokenizer;
  ExtractOptions extract;
  std::string format = "auto";  // Or "jsonl", "parquet", "text".
  std::string dtype = "auto";   // Or "uint16", "int32".
  std::string on_error;         // "fail", the default, or "skip".
  bool eos = true;
  bool special_tokens = true;  // Those that the tokenizer itself adds to a text.
  uint64_t shard_bytes = 0;    // 0: growing.
  unsigned threads = 0;        // 0: one for each core.
  ChatOptions chat;
  std::string like;    // A dataset, which gives the inputs and the options that are not set here.
  bool media = false;  // For `repack_media`, in place of `prepare`.
};

// Takes a line for the user, on the caller's thread.
using Notify = std::function<void(const std::string&)>;

// The output depends on the inputs and the options, and not on the threads or on interruptions.
// Until the manifest is written, last, the folder is no dataset, and the same call goes on with it.
// Once it is, the same call changes nothing, and any other is refused.
Manifest prepare(const PrepareOptions& options, const Opener& opener, const Plugins& plugins,
                 const Progress& progress, const Notify& notify);

}  // namespace headrace
