// What a Parquet file's footer says, as far as finding its values takes.
#pragma once

#include <vector>

#include "store/store.h"

namespace headrace::parquet {

// By the format's own numbers.
enum class Physical : std::uint8_t {
  kBoolean,
  kInt32,
  kInt64,
  kInt96,
  kFloat,
  kDouble,
  kBytes,
  kFixedBytes,
};
enum class Repetition : std::uint8_t { kRequired, kOptional, kRepeated };

// kOther is a date, a decimal, a map and so on.
enum class Logical : std::uint8_t { kNone, kString, kJson, kUnsigned, kList, kOther };

struct SchemaElement {
  std::string name;
  std::optional<Physical> type;  // None for a group.
  Repetition repetition = Repetition::kRequired;
  Logical logical = Logical::kNone;
  uint64_t children = 0;
};

struct ColumnChunk {
  Interval bytes;
  uint64_t values = 0;  // Nulls too.
  uint64_t codec = 0;
  uint32_t encodings = 0;  // A bit for each.
};

struct RowGroup {
  uint64_t rows = 0;
  std::vector<ColumnChunk> chunks;  // One for each leaf of the schema, inside the file.
};

struct Footer {
  std::vector<SchemaElement> schema;  // Depth first, from the root.
  std::vector<RowGroup> groups;
  std::string features;  // The JSON in which Hugging Face's `datasets` describes the columns.
};

// Throws kInvalid, or kUnsupported.
Footer read_footer(const Reader& file);

}  // namespace headrace::parquet
