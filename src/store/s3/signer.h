// AWS Signature Version 4.
#pragma once

#include <mutex>

#include "net/http.h"
#include "store/s3/credentials.h"

namespace headrace::s3 {

// Names and values, not yet encoded.
using Query = std::map<std::string, std::string>;

// In the one form that is both sent and signed.
std::string encode_query(const Query& query);

// The hash of an empty body, and what stands for that of a body which a signed checksum covers.
inline constexpr std::string_view kEmptyPayload =
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
inline constexpr std::string_view kUnsignedPayload = "UNSIGNED-PAYLOAD";

// S3 allows a clock to be 15 minutes off, and some other servers 5.
inline constexpr int64_t kHarmlessSkewMs = 4 * 60'000;

// Of a request that has been signed.
std::string_view signature_of(const Request& request);

// Thread-safe.
class Signer {
 public:
  explicit Signer(std::string service) : service_(std::move(service)) {}

  // Adds the host, date, token and authorization to the headers, and signs them all. The URL's path
  // and query are signed as they stand.
  void sign(Request& request, std::string_view payload_hash, const Credentials& credentials,
            std::string_view region, int64_t time_ms);

 private:
  std::string key_for(const std::string& secret, const std::string& scope);

  std::string service_;
  std::mutex mutex_;
  // Deriving a key costs twice what the rest of a signature does, and it lasts a day.
  std::string secret_;
  std::string scope_;
  std::string key_;
};

}  // namespace headrace::s3
