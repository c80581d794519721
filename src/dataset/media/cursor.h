// Varints, and the bounds-checked reading of bytes that nothing vouches for.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/integers.h"

namespace headrace {

inline void append_varint(std::string& bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  bytes += static_cast<char>(value);
}

inline void append_sized(std::string& bytes, std::string_view text) {
  append_varint(bytes, text.size());
  bytes += text;
}

class Cursor {
 public:
  // Complaints start with `origin` and carry `code`. It keeps both views.
  Cursor(std::string_view bytes, std::string_view origin, Code code = Code::kCorrupt)
      : bytes_(bytes), origin_(origin), code_(code) {}

  std::string_view rest() const { return bytes_; }

  std::string_view take(uint64_t count) {
    expect(count <= bytes_.size(), "a value runs past its end");
    const std::string_view taken(bytes_.data(), count);
    bytes_.remove_prefix(count);
    return taken;
  }

  // The next bytes, as a cursor of their own.
  Cursor part(uint64_t count) { return {take(count), origin_, code_}; }

  uint8_t byte() { return static_cast<uint8_t>(take(1).front()); }

  template <typename T>
  T fixed() {
    return load<T>(take(sizeof(T)).data());
  }

  uint64_t varint(uint64_t most = kNever) {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const uint64_t next = byte();
      expect(shift < 63 || next <= 1, "a number is too long");
      value |= (next & 0x7fU) << shift;
      if (next < 0x80) break;
    }
    expect(value <= most, "a number is out of range");
    return value;
  }

  uint32_t varint32(uint32_t most = ~0U) { return static_cast<uint32_t>(varint(most)); }

  // Of things that take at least a byte each.
  size_t count() { return varint(bytes_.size()); }

  std::string_view sized() { return take(varint()); }

  void expect(bool holds, std::string_view otherwise) const {
    if (!holds) [[unlikely]]
      fail(otherwise);
  }

  [[noreturn, gnu::noinline]] void fail(std::string_view cause) const {
    throw Error(code_, "{}: is damaged: {}", origin_, cause);
  }

 private:
  std::string_view bytes_;
  std::string_view origin_;
  Code code_;
};

}  // namespace headrace
