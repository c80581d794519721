// What `prepare` needs from libraries that only Python has. The package supplies them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dataset/manifest.h"
#include "store/store.h"

namespace headrace {

struct TokenizerOptions {
  std::string name;                      // "bytes", a hub name, a tokenizer.json or its folder.
  std::optional<std::string> eos_token;  // In place of the tokenizer's own.
  std::string engine = "auto";           // Or "tokenizers", or "fast".
  unsigned threads = 0;                  // For a library that has its own; 0: one for each core.
};

struct Encoded {
  std::vector<uint32_t> ids;
  std::vector<uint32_t> lengths;  // One for each text.
};

struct Tokenizer {
  TokenizerInfo info;
  // What the tokenizer puts around every text, such as a start token. `encode` leaves them out.
  std::vector<uint32_t> prefix;
  std::vector<uint32_t> suffix;
  // Takes valid UTF-8. Thread-safe.
  std::function<Encoded(std::span<const std::string_view> texts)> encode;
};

// One that is bad has no ids.
struct Rendered {
  Encoded encoded;
  std::string loss;                   // A byte for each id: 1 if it carries loss.
  std::vector<std::string> problems;  // For each conversation: why it is bad, or nothing.
  std::vector<bool> spell_special;
};

struct ChatTokenizer {
  TokenizerInfo info;
  ChatInfo chat;
  std::string variables;  // Those that the tokenizer gives the template.
  // Takes what `read_conversation` gives. Thread-safe.
  std::function<Rendered(std::span<const std::string_view> conversations)> encode;
};

// Gives the next values of a column, and nothing at its end. Throws kInvalid for a bad file.
using Column = std::function<std::vector<std::optional<std::string>>()>;

// Any may be empty; what needs it then throws kNeedsPython.
struct Plugins {
  std::function<Tokenizer(const TokenizerOptions&)> load_tokenizer;
  std::function<Column(std::shared_ptr<Reader> file, const std::string& name)> open_parquet;
  // Completes `wanted`: with no template there, it takes the tokenizer's own.
  std::function<ChatTokenizer(const TokenizerOptions&, const ChatInfo& wanted)> load_chat;
  // Each value is a row, as a JSON object of those of the columns that the file has.
  std::function<Column(std::shared_ptr<Reader> file, const std::vector<std::string>& names)>
      open_parquet_rows;
};

// "bytes" is built in: ids 0 to 255, and 256 to end a document.
Tokenizer load_tokenizer(const TokenizerOptions& options, const Plugins& plugins);
ChatTokenizer load_chat(const TokenizerOptions& options, const ChatInfo& wanted,
                        const Plugins& plugins);

}  // namespace headrace
