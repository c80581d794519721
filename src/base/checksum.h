// CRC-32C finds damage in small pieces; the 128-bit XXH3 digest names whole contents.
// Neither resists an attacker.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/integers.h"

struct XXH3_state_s;

namespace headrace {

// `bytes` must be shorter than 2 GiB.
uint32_t crc32c(std::string_view bytes);
// Of any length.
uint32_t long_crc32c(std::string_view bytes);
// The CRC of two pieces, one after the other.
uint32_t join_crc32c(uint32_t first, uint32_t second, uint64_t second_bytes);

// The same where the second has 4,096 bytes, and a hundred times as fast.
uint32_t join_crc32c_4096(uint32_t first, uint32_t second);

class Digest {
 public:
  Digest();

  void update(std::string_view bytes);

  // 32 hexadecimal digits, for all the bytes so far.
  std::string hex() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

std::string digest_of(std::string_view bytes);

}  // namespace headrace
