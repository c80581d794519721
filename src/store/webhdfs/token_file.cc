#include "store/webhdfs/token_file.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/integers.h"

namespace headrace::webhdfs {
namespace {

constexpr std::array<std::string_view, 3> kKinds{"HDFS_DELEGATION_TOKEN", "WEBHDFS delegation",
                                                 "SWEBHDFS delegation"};

// The identifier, the password, the kind and the service.
using Parts = std::array<std::string_view, 4>;

// In Hadoop's own encoding, a first byte above this is a count of big-endian bytes that follow.
constexpr unsigned kLargestShort = 127;
constexpr unsigned kLengthBase = 0x90;

struct Malformed : std::exception {};

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  bool is_done() const { return rest_.empty(); }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw Malformed();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint8_t byte() { return static_cast<uint8_t>(take(1)[0]); }

  uint64_t writable_number() {
    const unsigned first = byte();
    if (first <= kLargestShort) return first;
    if (first >= kLengthBase || first < kLengthBase - 8) throw Malformed();  // Negative.
    uint64_t number = 0;
    for (unsigned i = first; i < kLengthBase; ++i) number = (number << 8U) | byte();
    return number;
  }

  uint64_t protobuf_number() {
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const uint64_t next = byte();
      number |= (next & 0x7fU) << shift;
      if (next < 0x80) return number;
    }
    throw Malformed();
  }

 private:
  std::string_view rest_;
};

// The values of one field of a Protocol Buffers message.
std::vector<std::string_view> values_of(std::string_view message, uint64_t field) {
  std::vector<std::string_view> values;
  for (Cursor cursor(message); !cursor.is_done();) {
    const uint64_t tag = cursor.protobuf_number();
    const uint64_t number = cursor.protobuf_number();
    if (tag % 8 == 0) continue;  // An integer.
    if (tag % 8 != 2) throw Malformed();
    const std::string_view value = cursor.take(number);
    if (tag / 8 == field) values.push_back(value);
  }
  return values;
}

std::string_view value_of(std::string_view message, uint64_t field) {
  const std::vector<std::string_view> values = values_of(message, field);
  if (values.empty()) throw Malformed();
  return values.back();
}

std::vector<Parts> read_tokens(Cursor cursor) {
  if (cursor.take(4) != "HDTS") throw Malformed();
  std::vector<Parts> tokens;
  const uint8_t format = cursor.byte();
  if (format == 0) {
    for (uint64_t left = cursor.writable_number(); left > 0; --left) {
      cursor.take(cursor.writable_number());  // An alias.
      for (auto& part : tokens.emplace_back()) part = cursor.take(cursor.writable_number());
    }
  } else if (format == 1) {
    for (const std::string_view entry : values_of(cursor.take(cursor.protobuf_number()), 1)) {
      uint64_t field = 0;
      for (auto& part : tokens.emplace_back()) part = value_of(value_of(entry, 2), ++field);
    }
  } else {
    throw Malformed();
  }
  return tokens;
}

std::string writable_number(uint64_t number) {
  if (number <= kLargestShort) return {static_cast<char>(number)};
  std::string bytes;
  for (; number != 0; number >>= 8U) bytes.insert(0, 1, static_cast<char>(number));
  return static_cast<char>(kLengthBase - bytes.size()) + bytes;
}

// Base64 in the alphabet of URLs, unpadded.
std::string url_text(const Parts& token) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
  std::string bytes;
  for (const std::string_view part : token) bytes.append(writable_number(part.size())).append(part);
  std::string text;
  unsigned bits = 0;
  unsigned count = 0;
  for (const char byte : bytes) {
    bits = (bits << 8U) | static_cast<uint8_t>(byte);
    for (count += 8; count >= 6; count -= 6) text += kDigits[(bits >> (count - 6)) % 64];
  }
  if (count > 0) text += kDigits[(bits << (6 - count)) % 64];
  return text;
}

}  // namespace

std::vector<Token> parse_token_file(std::string_view bytes, const std::string& origin) {
  std::vector<Token> tokens;
  try {
    for (const Parts& token : read_tokens(Cursor(bytes))) {
      if (std::ranges::find(kKinds, token[2]) == kKinds.end()) continue;
      tokens.push_back({std::string(token[3]), url_text(token)});
    }
  } catch (const Malformed&) {
    throw Error(Code::kInvalid, "{}: is not a whole file of Hadoop tokens", origin)
        .with_hint("HADOOP_TOKEN_FILE_LOCATION names a file such as `hdfs fetchdt` writes");
  }
  return tokens;
}

}  // namespace headrace::webhdfs
