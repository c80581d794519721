// S3's checksums and hashes, of bytes that come in pieces. Results are raw, and big-endian.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "frontend/gateway/text.h"

struct evp_md_ctx_st;

namespace headrace::s3_gateway {

using gateway::from_base64;
using gateway::from_hex;
using gateway::is_same_secret;

enum class Algorithm : std::uint8_t { kCrc32, kCrc32c, kCrc64Nvme, kSha1, kSha256, kMd5 };

// Those that x-amz-checksum-* may name.
inline constexpr std::array kChecksumAlgorithms{Algorithm::kCrc32, Algorithm::kCrc32c,
                                                Algorithm::kCrc64Nvme, Algorithm::kSha1,
                                                Algorithm::kSha256};

std::string_view name_of(Algorithm algorithm);    // "CRC32C"
std::string_view header_of(Algorithm algorithm);  // "x-amz-checksum-crc32c"
const char* element_of(Algorithm algorithm);      // "ChecksumCRC32C"
// In any letter case. Throws a Fault for one that is not a checksum's.
Algorithm algorithm_named(std::string_view name);
bool is_crc(Algorithm algorithm);

class Hasher {
 public:
  explicit Hasher(Algorithm algorithm);

  Algorithm algorithm() const { return algorithm_; }
  void update(std::string_view bytes);
  // It then starts again.
  std::string finish();

 private:
  Algorithm algorithm_;
  uint64_t crc_ = 0;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string hash_of(Algorithm algorithm, std::string_view bytes);

// The CRC of two pieces, one after the other.
std::string join_crcs(Algorithm algorithm, std::string_view first, std::string_view second,
                      uint64_t second_bytes);

}  // namespace headrace::s3_gateway
