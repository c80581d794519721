#include "store/webhdfs/writable.h"

namespace headrace::webhdfs {
namespace {

// A first byte above this is a count of big-endian bytes that follow.
constexpr unsigned kLargestShort = 127;
constexpr unsigned kLengthBase = 0x90;

}  // namespace

std::string_view WritableReader::take(uint64_t count) {
  if (count > rest_.size()) throw NotWritable();
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

uint64_t WritableReader::writable_number() {
  const unsigned first = byte();
  if (first <= kLargestShort) return first;
  if (first >= kLengthBase || first < kLengthBase - 8) throw NotWritable();  // Negative.
  uint64_t number = 0;
  for (unsigned i = first; i < kLengthBase; ++i) number = (number << 8U) | byte();
  return number;
}

uint64_t WritableReader::protobuf_number() {
  uint64_t number = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const uint64_t next = byte();
    number |= (next & 0x7fU) << shift;
    if (next < 0x80) return number;
  }
  throw NotWritable();
}

std::string writable_number(uint64_t number) {
  if (number <= kLargestShort) return {static_cast<char>(number)};
  std::string bytes;
  for (; number != 0; number >>= 8U) bytes.insert(0, 1, static_cast<char>(number));
  return static_cast<char>(kLengthBase - bytes.size()) + bytes;
}

std::string writable_bytes(std::string_view bytes) {
  return writable_number(bytes.size()).append(bytes);
}

std::string url_text(const TokenParts& token) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
  std::string bytes;
  for (const std::string_view part : token) bytes += writable_bytes(part);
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

}  // namespace headrace::webhdfs
