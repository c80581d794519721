// Signed requests to one bucket, sent until they have an answer that trying again would not change.
#pragma once

#include "net/http_client.h"
#include "store/s3/answer.h"
#include "store/s3/endpoint.h"
#include "store/s3/signer.h"

namespace headrace::s3 {

struct Call {
  std::string method = "GET";
  std::string_view key;       // The whole URL.
  std::string_view action;    // For messages: "read".
  bool is_on_bucket = false;  // The key is only for messages.
  Query query;
  Headers headers;
  std::string_view body;  // It is signed, unless the headers hold its checksum.
  std::span<char> into;
  std::string_view root;  // The element that a good answer holds, if it holds XML.
  bool is_hedged = false;
};

// Thread-safe.
class Bucket {
 public:
  // What the server does with the CRC-32C of what is written.
  enum class Crc : std::uint8_t { kUnknown, kChecked, kRefused };

  Bucket(const std::string& name, const Config& config);

  // Throws only if it runs out of patience, or of credentials.
  Answer send(const Call& call);
  // Throws unless it succeeds.
  Answer require(const Call& call);
  Error error(const Call& call, const Answer& answer) const;

  // "s3://bucket"
  const std::string& root() const { return root_; }
  // The key as S3 has it.
  std::string_view name_of(std::string_view key) const;
  const Endpoint& endpoint() const { return endpoint_; }
  const HttpClient& client() const { return client_; }
  int64_t server_time_ms() const;

  // Writers learn these, and share them.
  std::atomic<Crc> crc{Crc::kUnknown};
  std::atomic<bool> takes_part_crcs{true};

 private:
  // What a request is signed with. The server may show any of it to be wrong.
  struct Signing {
    std::string region;
    int64_t skew_ms = 0;
    CredentialCache::Held keys;
  };

  std::string region() const;
  Signing signing_for(const Call& call);
  Answer attempt(const Call& call, const Signing& signing);
  void explain_head(const Call& call, const Signing& signing, Answer& answer);
  // Empty if the server does not say.
  std::string ask_region(const Call& call, const Signing& signing);
  // Whether the answer has taught something that makes another attempt worthwhile.
  bool learn(const Call& call, const Signing& signing, const Answer& answer);

  std::string root_;
  Endpoint endpoint_;
  HttpClient client_;
  Signer signer_{"s3"};
  std::optional<CredentialCache> credentials_;  // None for unsigned requests.
  bool follows_region_;
  std::atomic<int64_t> skew_ms_{0};
  mutable std::mutex mutex_;
  std::string region_;
};

}  // namespace headrace::s3
