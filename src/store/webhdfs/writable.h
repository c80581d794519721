// Hadoop's own encoding of numbers, texts and tokens.
#pragma once

#include <array>
#include <exception>
#include <string>

#include "base/integers.h"

namespace headrace::webhdfs {

// The identifier, the password, the kind and the service.
using TokenParts = std::array<std::string_view, 4>;

struct NotWritable : std::exception {};

// Its calls throw NotWritable.
class WritableReader {
 public:
  explicit WritableReader(std::string_view bytes) : rest_(bytes) {}

  bool is_done() const { return rest_.empty(); }

  std::string_view take(uint64_t count);
  uint8_t byte() { return static_cast<uint8_t>(take(1)[0]); }
  uint64_t writable_number();
  std::string_view writable_bytes() { return take(writable_number()); }
  uint64_t protobuf_number();

 private:
  std::string_view rest_;
};

std::string writable_number(uint64_t number);
// With their count before them.
std::string writable_bytes(std::string_view bytes);

// Base64 in the alphabet of URLs, unpadded.
std::string url_text(const TokenParts& token);

}  // namespace headrace::webhdfs
