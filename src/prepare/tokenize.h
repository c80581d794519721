// Turns a chunk's texts into stored tokens.
#pragma once

#include "prepare/chunk.h"
#include "prepare/plugins.h"

namespace headrace {

// Each kText becomes kTokens, between the tokenizer's prefix and suffix, or kEmpty. `type` is
// kUint16 or kInt32, and must hold the vocabulary; an id outside the vocabulary is an error.
Chunk tokenize(const Chunk& texts, const Tokenizer& tokenizer, TokenType type);

// Appends `ids` to `bytes` as they are stored, under the same rules.
void append_ids(std::span<const uint32_t> ids, const TokenizerInfo& tokenizer, TokenType type,
                std::string& bytes);

}  // namespace headrace
