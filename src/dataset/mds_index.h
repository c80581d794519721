// The index.json of a folder of Mosaic MDS shards, and where a sample keeps its tokens.
//
// A sample is a uint32 size for each column that has no fixed one, and then the columns' values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dataset/token_type.h"

namespace headrace {

inline constexpr std::string_view kMdsIndexName = "index.json";

// What the user says. Either may be empty.
struct MdsChoice {
  std::string column;
  std::string dtype;  // NumPy's name, for a column of bytes.
};

// A NumPy integer type. Megatron has no wide unsigned types, so those count as the signed ones.
struct MdsDtype {
  std::string_view name;
  uint8_t code = 0;
  TokenType type = TokenType::kUint8;
};

const MdsDtype* mds_dtype_named(std::string_view name);
const MdsDtype* mds_dtype_of_code(uint8_t code);

struct MdsColumn {
  // The bytes that come before `length` tokens in the column's value.
  std::string header(uint32_t length) const;
  // The tokens in a value of `bytes`, if that is the size of any. Needs `dtype`.
  std::optional<uint32_t> length_of(uint32_t bytes) const;

  std::string name;
  const MdsDtype* dtype = nullptr;  // Null if only the samples can tell.
  bool has_dtype_byte = false;
  bool has_shape = false;
  size_t number = 0;
  std::vector<std::optional<uint32_t>> sizes;  // Of all the columns, where they are fixed.
};

struct MdsShard {
  std::string name;  // Below the folder.
  uint64_t bytes = 0;
  uint32_t samples = 0;
  std::string compressed_name;  // Empty unless it was written compressed.
  std::string hashes;           // As JSON.
  MdsColumn tokens;
};

// The shards that have samples; at least one. Throws kCorrupt for a file that is no such index,
// and kInvalid unless it is clear which column holds the tokens.
std::vector<MdsShard> parse_mds_index(std::string_view text, const std::string& origin,
                                      const MdsChoice& choice);

}  // namespace headrace
