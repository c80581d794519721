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

// Gives the next values of a column, and nothing at its end. Throws kInvalid for a bad file.
using Column = std::function<std::vector<std::optional<std::string>>()>;

// Either may be empty; what needs it then throws kNeedsPython.
struct Plugins {
  std::function<Tokenizer(const TokenizerOptions&)> load_tokenizer;
  std::function<Column(std::shared_ptr<Reader> file, const std::string& name)> open_parquet;
};

// "bytes" is built in: ids 0 to 255, and 256 to end a document.
Tokenizer load_tokenizer(const TokenizerOptions& options, const Plugins& plugins);

}  // namespace headrace
