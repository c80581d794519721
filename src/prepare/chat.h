// Turns a chunk's conversations into stored tokens and their loss. docs/chat.md is the manual.
#pragma once

#include "prepare/chunk.h"
#include "prepare/plugins.h"

namespace headrace {

struct ChatOptions {
  bool enabled = false;
  std::string template_file;           // Empty: the tokenizer's own.
  std::string arguments;               // The template's variables, as a JSON object.
  std::string date;                    // "2026-01-31", for a template that prints it. Empty: today.
  std::optional<uint64_t> max_length;  // In tokens. 0: any.
  std::string too_long;                // "drop", the default, or "truncate".
  bool refuse_special = false;
};

// `base`, with what `options` set. Nothing if they are not enabled.
std::optional<ChatInfo> chat_settings(const ChatOptions& options, ChatInfo base,
                                      const Opener& opener);

// Each kConversation becomes kChatTokens, kTooLong, kNoLoss or kBad. `type` is as for `tokenize`.
Chunk tokenize_chat(const Chunk& conversations, const ChatTokenizer& tokenizer, TokenType type);

}  // namespace headrace
