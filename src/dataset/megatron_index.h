// Megatron's .idx: a 34-byte header; each sequence's length (int32) and byte offset in the .bin
// (int64); and the sequence at which each document starts (int64), ending with their number.
//
// An index can be hundreds of gigabytes, so only the pages that a question needs are read.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/error.h"
#include "dataset/checked_file.h"
#include "dataset/token_type.h"

namespace headrace {

// Thread-safe. Positions are in tokens. Whatever the file holds, a call ends with an answer that
// lies inside the .bin, or throws kCorrupt.
class MegatronIndex {
 public:
  // Checks the header, and that both files have the sizes that it implies.
  MegatronIndex(CheckedFile file, const ObjectInfo& bin);

  const CheckedFile& file() const { return file_; }
  TokenType token_type() const { return token_type_; }
  uint64_t documents() const { return documents_; }
  uint64_t tokens() const { return tokens_; }

  // Where `documents` start, and where the last one ends.
  std::vector<uint64_t> starts(Interval documents) const;

  // The documents that have a token in `tokens`.
  Interval covering(Interval tokens) const;

  // The bytes of the file that `starts` reads for all the documents.
  Interval scanned_bytes() const;

 private:
  struct Entry {
    uint64_t index = 0;
    uint64_t value = 0;
  };

  void fetch_ends() const;
  void read_header();
  void check_ends(const ObjectInfo& bin);
  uint64_t offsets_at() const;
  uint64_t documents_at() const;
  std::vector<uint64_t> read_entries(uint64_t array_at, Interval entries) const;
  std::vector<uint64_t> sequence_starts(Interval sequences) const;
  Entry last_not_above(uint64_t array_at, Entry low, Entry high, uint64_t value) const;
  Error damaged(std::string_view problem) const;

  CheckedFile file_;
  TokenType token_type_ = TokenType::kUint16;
  uint64_t sequences_ = 0;
  uint64_t boundaries_ = 0;
  uint64_t documents_ = 0;
  uint64_t tokens_ = 0;
  bool grouped_ = false;  // Whether documents differ from sequences.
};

// Streams the index of documents with these lengths, one sequence each.
void write_megatron_index(TokenType type, std::span<const uint32_t> lengths,
                          const std::function<void(std::string_view)>& write);

// The parts of such an index.
std::string megatron_header(TokenType type, uint64_t documents);
inline constexpr uint64_t kMegatronHeaderBytes = 34;

}  // namespace headrace
