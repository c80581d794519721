#include "prepare/plugins.h"

#include "base/text.h"

namespace headrace {
namespace {

constexpr uint32_t kEndOfBytes = 256;

Encoded encode_bytes(std::span<const std::string_view> texts) {
  Encoded encoded;
  for (const std::string_view text : texts) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    encoded.ids.insert(encoded.ids.end(), bytes, bytes + text.size());
    encoded.lengths.push_back(static_cast<uint32_t>(text.size()));
  }
  return encoded;
}

void check_engine(const TokenizerOptions& options) {
  if (options.engine != "auto" && options.engine != "tokenizers" && options.engine != "fast") {
    throw Error(Code::kUsage, "the engine must be 'auto', 'tokenizers' or 'fast', not {}",
                quote(options.engine));
  }
}

}  // namespace

Tokenizer load_tokenizer(const TokenizerOptions& options, const Plugins& plugins) {
  check_engine(options);
  if (lower_case(options.name) == "bytes") {
    if (options.eos_token) throw Error(Code::kUsage, "the bytes tokenizer always ends with id 256");
    return {.info = {.name = "bytes",
                     .hash = "bytes",
                     .library = "headrace",
                     .vocab_size = kEndOfBytes + 1,
                     .eos_id = kEndOfBytes},
            .encode = encode_bytes};
  }
  if (!plugins.load_tokenizer) {
    throw Error(Code::kNeedsPython, "the tokenizer {} needs the Python package",
                quote(options.name));
  }
  return plugins.load_tokenizer(options);
}

ChatTokenizer load_chat(const TokenizerOptions& options, const ChatInfo& wanted,
                        const Plugins& plugins) {
  check_engine(options);
  if (!plugins.load_chat) throw Error(Code::kNeedsPython, "chat templates need the Python package");
  ChatTokenizer tokenizer = plugins.load_chat(options, wanted);
  if (lower_case(options.name) == "bytes") tokenizer.info = load_tokenizer(options, plugins).info;
  return tokenizer;
}

}  // namespace headrace
