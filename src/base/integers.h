// Integer helpers for code whose results must be equal on every machine.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string>

namespace headrace {

static_assert(std::endian::native == std::endian::little, "stored integers are little-endian");

using std::int32_t;
using std::int64_t;
using std::size_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;
__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

inline constexpr uint64_t kKiB = uint64_t{1} << 10;
inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr uint64_t kGiB = uint64_t{1} << 30;
inline constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();

// The half-open range [begin, end).
struct Interval {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
  bool contains(uint64_t value) const { return begin <= value && value < end; }
  bool operator==(const Interval&) const = default;
};

constexpr uint64_t divide_up(uint64_t value, uint64_t divisor) {
  return (value / divisor) + (value % divisor != 0 ? 1 : 0);
}

constexpr uint64_t saturate(Uint128 value) {
  return value > kNever ? kNever : static_cast<uint64_t>(value);
}

// Reads a little-endian value at any alignment.
template <typename T>
T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename T>
void append_value(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace headrace
