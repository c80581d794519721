#include "base/checksum.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <array>
#include <new>

#include "base/crcs.h"

namespace headrace {
namespace {

// Polynomials modulo CRC-32C's, with x^0 in the top bit.
uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1U) {
    if (a >> 31U != 0) product ^= b;
    b = (b >> 1U) ^ ((b & 1U) != 0 ? 0x82f63b78U : 0);
  }
  return product;
}

}  // namespace

uint32_t crc32c(std::string_view bytes) { return extend_crc32c(0, bytes); }

uint32_t long_crc32c(std::string_view bytes) {
  uint32_t crc = 0;
  for (size_t at = 0; at < bytes.size(); at += kGiB) {
    const std::string_view piece = bytes.substr(at, kGiB);
    crc = join_crc32c(crc, crc32c(piece), piece.size());
  }
  return crc;
}

uint32_t join_crc32c(uint32_t first, uint32_t second, uint64_t second_bytes) {
  // Each byte that follows multiplies the first by x^8.
  for (uint32_t power = 1U << 23U; second_bytes != 0; second_bytes >>= 1U) {
    if ((second_bytes & 1U) != 0) first = multiply(first, power);
    power = multiply(power, power);
  }
  return first ^ second;
}

uint32_t join_crc32c_4096(uint32_t first, uint32_t second) {
  static const auto shifted = [] {
    std::array<std::array<uint32_t, 256>, 4> table{};
    for (uint32_t byte = 0; byte < 4; ++byte) {
      for (uint32_t value = 0; value < 256; ++value)
        table[byte][value] = join_crc32c(value << (8 * byte), 0, 4096);
    }
    return table;
  }();
  for (uint32_t byte = 0; byte < 4; ++byte) second ^= shifted[byte][(first >> (8 * byte)) & 255U];
  return second;
}

Digest::Digest() : state_(XXH3_createState(), [](XXH3_state_s* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

void Digest::update(std::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string Digest::hex() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string digest_of(std::string_view bytes) {
  Digest digest;
  digest.update(bytes);
  return digest.hex();
}

}  // namespace headrace
