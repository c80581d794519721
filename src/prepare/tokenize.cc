#include "prepare/tokenize.h"

#include <algorithm>
#include <numeric>

#include "base/vectorized.h"

namespace headrace {
namespace {

// Returns the largest id.
template <typename Stored>
uint32_t append_as(std::span<const uint32_t> ids, std::string& bytes) {
  bytes.resize(bytes.size() + (ids.size() * sizeof(Stored)));
  uint32_t result = 0;
  vectorized([ids, &result, end = bytes.data() + bytes.size()] {
    char* __restrict out = end - (ids.size() * sizeof(Stored));
    uint32_t largest = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      const auto id = static_cast<Stored>(ids[i]);
      std::memcpy(out + (i * sizeof id), &id, sizeof id);
      largest = std::max(largest, ids[i]);
    }
    result = largest;
  });
  return result;
}

}  // namespace

void append_ids(std::span<const uint32_t> ids, const TokenizerInfo& tokenizer, TokenType type,
                std::string& bytes) {
  const uint32_t largest = type == TokenType::kUint16 ? append_as<uint16_t>(ids, bytes)
                                                      : append_as<uint32_t>(ids, bytes);
  if (largest >= tokenizer.vocab_size) {
    throw Error(Code::kInvalid, "{}: gave the id {}, and its vocabulary has only {}",
                tokenizer.name, largest, tokenizer.vocab_size);
  }
}

Chunk tokenize(const Chunk& texts, const Tokenizer& tokenizer, TokenType type) {
  std::vector<std::string_view> batch;
  for (const Record& record : texts.records) {
    if (record.kind == Record::Kind::kText && record.payload.size() > 0) {
      batch.push_back(texts.payload_of(record));
    }
  }
  const Encoded encoded = batch.empty() ? Encoded{} : tokenizer.encode(batch);
  if (encoded.lengths.size() != batch.size() ||
      std::reduce(encoded.lengths.begin(), encoded.lengths.end(), size_t{0}) !=
          encoded.ids.size()) {
    throw Error(Code::kInvalid, "{}: did not give ids for each text", tokenizer.info.name);
  }

  Chunk out{.input_bytes_done = texts.input_bytes_done};
  const size_t around = tokenizer.prefix.size() + tokenizer.suffix.size();
  out.bytes.reserve((encoded.ids.size() + (batch.size() * around)) * width_of(type));
  std::span<const uint32_t> ids = encoded.ids;
  auto next_length = encoded.lengths.begin();
  for (const Record& record : texts.records) {
    if (record.kind != Record::Kind::kText) {
      out.add(record.kind, record.at, texts.payload_of(record));
      continue;
    }
    const size_t length = record.payload.size() > 0 ? *next_length++ : 0;
    if (length > 0) {
      using Ids = std::span<const uint32_t>;
      for (const Ids part : {Ids(tokenizer.prefix), ids.first(length), Ids(tokenizer.suffix)}) {
        append_ids(part, tokenizer.info, type, out.bytes);
      }
      ids = ids.subspan(length);
    }
    out.end_record(length > 0 ? Record::Kind::kTokens : Record::Kind::kEmpty, record.at).had_crlf =
        record.had_crlf;
  }
  return out;
}

}  // namespace headrace
