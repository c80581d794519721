#include "store/webhdfs/token_file.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "store/webhdfs/writable.h"

namespace headrace::webhdfs {
namespace {

constexpr std::array<std::string_view, 3> kKinds{"HDFS_DELEGATION_TOKEN", "WEBHDFS delegation",
                                                 "SWEBHDFS delegation"};

// The values of one field of a Protocol Buffers message.
std::vector<std::string_view> values_of(std::string_view message, uint64_t field) {
  std::vector<std::string_view> values;
  for (WritableReader cursor(message); !cursor.is_done();) {
    const uint64_t tag = cursor.protobuf_number();
    const uint64_t number = cursor.protobuf_number();
    if (tag % 8 == 0) continue;  // An integer.
    if (tag % 8 != 2) throw NotWritable();
    const std::string_view value = cursor.take(number);
    if (tag / 8 == field) values.push_back(value);
  }
  return values;
}

std::string_view value_of(std::string_view message, uint64_t field) {
  const std::vector<std::string_view> values = values_of(message, field);
  if (values.empty()) throw NotWritable();
  return values.back();
}

std::vector<TokenParts> read_tokens(WritableReader cursor) {
  if (cursor.take(4) != "HDTS") throw NotWritable();
  std::vector<TokenParts> tokens;
  const uint8_t format = cursor.byte();
  if (format == 0) {
    for (uint64_t left = cursor.writable_number(); left > 0; --left) {
      cursor.writable_bytes();  // An alias.
      for (auto& part : tokens.emplace_back()) part = cursor.writable_bytes();
    }
  } else if (format == 1) {
    for (const std::string_view entry : values_of(cursor.take(cursor.protobuf_number()), 1)) {
      uint64_t field = 0;
      for (auto& part : tokens.emplace_back()) part = value_of(value_of(entry, 2), ++field);
    }
  } else {
    throw NotWritable();
  }
  return tokens;
}

}  // namespace

std::string format_token_file(const std::vector<TokenParts>& tokens) {
  std::string bytes = "HDTS" + writable_number(0) + writable_number(tokens.size());
  for (const TokenParts& token : tokens) {
    bytes += writable_bytes(token[3]);  // As its alias.
    for (const std::string_view part : token) bytes += writable_bytes(part);
  }
  return bytes + writable_number(0);
}

std::vector<Token> parse_token_file(std::string_view bytes, const std::string& origin) {
  std::vector<Token> tokens;
  try {
    for (const TokenParts& token : read_tokens(WritableReader(bytes))) {
      if (std::ranges::find(kKinds, token[2]) == kKinds.end()) continue;
      tokens.push_back({std::string(token[3]), url_text(token)});
    }
  } catch (const NotWritable&) {
    throw Error(Code::kInvalid, "{}: is not a whole file of Hadoop tokens", origin)
        .with_hint("HADOOP_TOKEN_FILE_LOCATION names a file such as `hdfs fetchdt` writes");
  }
  return tokens;
}

}  // namespace headrace::webhdfs
