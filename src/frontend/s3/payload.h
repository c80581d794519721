// A request's body: decoded, and held against all that its headers and trailers promise.
#pragma once

#include "frontend/s3/chunks.h"

namespace headrace::s3_gateway {

inline constexpr uint64_t kLargestPutBytes = 5 * kGiB;

struct Checksum {
  Algorithm algorithm = Algorithm::kCrc32;
  // In base64. That of the parts' checksums ends in "-N".
  std::string text;

  std::string_view type() const {
    return text.find('-') == std::string::npos ? "FULL_OBJECT" : "COMPOSITE";
  }
};

// The one that these headers give, if any. Throws a Fault for several, or one of another kind.
std::optional<Checksum> checksum_in(const Headers& headers);

struct Sums {
  std::string etag;  // The MD5, in hexadecimal.
  std::optional<Checksum> checksum;
};

// All of it throws a Fault. No byte may be used until `finish` has returned.
class Payload {
 public:
  // It computes the checksum that the headers name, which must be the `wanted` one if both are set.
  Payload(const Headers& headers, std::optional<SignatureChain> chain,
          std::optional<Algorithm> wanted, uint64_t most_bytes);

  // Once it is decoded, if that is known.
  std::optional<uint64_t> size() const { return size_; }

  void add(std::string_view bytes, const ChunkDecoder::Take& take);
  Sums finish();

 private:
  void read_encoding(const Headers& headers, std::optional<SignatureChain> chain);
  void read_checksum(const Headers& headers, std::optional<Algorithm> wanted);

  uint64_t most_bytes_;
  std::optional<uint64_t> size_;
  uint64_t count_ = 0;
  std::optional<ChunkDecoder> chunks_;
  Hasher md5_{Algorithm::kMd5};
  std::optional<std::string> promised_md5_;
  std::optional<Hasher> sha256_;
  std::string promised_sha256_;
  std::optional<Hasher> checksum_;
  std::optional<Checksum> promised_checksum_;
  bool awaits_trailer_ = false;
};

}  // namespace headrace::s3_gateway
