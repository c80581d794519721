#include "base/crcs.h"

#include <isa-l/crc.h>

#include <array>

namespace headrace {
namespace {

// The table at `n` is for a byte that `n` more follow.
constexpr auto kCrc64Tables = [] {
  constexpr uint64_t kReflectedPolynomial = 0x9a6c9329ac4bc9b5;
  std::array<std::array<uint64_t, 256>, 8> tables{};
  for (size_t byte = 0; byte < 256; ++byte) {
    uint64_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * kReflectedPolynomial);
      table[byte] = crc;
    }
  }
  return tables;
}();

}  // namespace

uint32_t extend_crc32(uint32_t crc, std::string_view bytes) {
  return crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

uint32_t extend_crc32c(uint32_t crc, std::string_view bytes) {
  // ISA-L only reads the buffer, and leaves the inversions to its caller.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  return ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~crc);
}

// ISA-L has this one only from 2.31 on.
uint64_t extend_crc64nvme(uint64_t crc, std::string_view bytes) {
  crc = ~crc;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const uint64_t word = crc ^ load<uint64_t>(bytes.data());
    crc = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) crc ^= kCrc64Tables[7 - i][(word >> (8 * i)) & 0xff];
  }
  for (const char byte : bytes) {
    crc = (crc >> 8) ^ kCrc64Tables[0][(crc ^ static_cast<unsigned char>(byte)) & 0xff];
  }
  return ~crc;
}

}  // namespace headrace
