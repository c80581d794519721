// Takes the text out of raw records: a field of a JSON line, a file's content, a Parquet value.
#pragma once

#include <string>
#include <vector>

#include "prepare/chunk.h"
#include "prepare/inputs.h"

namespace headrace {

struct ExtractOptions {
  std::string text_field = "text";
  bool keep_crlf = false;  // In text files. Otherwise CRLF reads as LF.
  bool chat = false;       // Lines and Parquet values are then conversations, in JSON.
};

bool is_utf8(std::string_view text);

// Leaves records of the kinds kText (valid UTF-8), kBad and kEndOfFile. Blank lines are dropped.
// For chat, kConversation and kNoLoss take the place of kText.
Chunk extract_texts(const Chunk& raw, const std::vector<Input>& inputs,
                    const ExtractOptions& options);

}  // namespace headrace
