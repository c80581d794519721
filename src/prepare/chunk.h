// The unit of work in `prepare`: consecutive records, which each stage turns into the next form.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dataset/origins.h"

namespace headrace {

inline constexpr uint64_t kLargestRecordBytes = 256 * kMiB;

struct Record {
  enum class Kind : std::uint8_t {
    kJsonLine,
    kTextFile,
    kText,          // A Parquet value, or the text taken from one of the above.
    kTokens,        // As they are stored.
    kConversation,  // As `read_conversation` gives it.
    kChatTokens,    // As they are stored, and then a byte for each: 1 if it carries loss.
    kTooLong,
    kNoLoss,     // A conversation with no token of the assistant's.
    kEmpty,      // A text with no tokens.
    kBad,        // The payload says why.
    kEndOfFile,  // The payload is the file's digest.
  };

  Kind kind = Kind::kEmpty;
  bool had_crlf = false;
  bool is_truncated = false;
  bool spells_special = false;
  RecordAt at;
  Interval payload;
};

struct Chunk {
  std::string_view payload_of(const Record& record) const {
    return std::string_view(bytes).substr(record.payload.begin, record.payload.size());
  }

  // Makes a record of the bytes appended since the last one.
  Record& end_record(Record::Kind kind, RecordAt at) {
    return records.emplace_back(Record{.kind = kind, .at = at, .payload = {ended(), bytes.size()}});
  }

  // Makes a record of `payload`, in place of any such bytes.
  Record& add(Record::Kind kind, RecordAt at, std::string_view payload) {
    bytes.resize(ended());
    bytes.append(payload);
    return end_record(kind, at);
  }

  size_t ended() const { return records.empty() ? 0 : records.back().payload.end; }

  std::vector<Record> records;
  std::string bytes;
  uint64_t input_bytes_done = 0;  // Of all the inputs, for the progress bar.
};

}  // namespace headrace
