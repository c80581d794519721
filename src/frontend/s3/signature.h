// Who has signed a request: by Signature Version 4 or 2, in a header or in the URL. Version 2 is
// what boto3 presigns with, unless it is told otherwise.
#pragma once

#include "frontend/s3/target.h"
#include "node/snapshot.h"

namespace headrace::s3_gateway {

// Version 4's, for the chunks of a body. Each signature covers the one before.
class SignatureChain {
 public:
  SignatureChain(std::string key, std::string date, std::string scope, std::string seed)
      : key_(std::move(key)),
        date_(std::move(date)),
        scope_(std::move(scope)),
        last_(std::move(seed)) {}

  // These take the raw SHA-256 of the bytes, and throw a Fault.
  void check_chunk(std::string_view hash, std::string_view signature);
  void check_trailers(std::string_view hash, std::string_view signature);

 private:
  void check(std::string_view kind, std::string_view hashes, std::string_view signature);

  std::string key_;
  std::string date_;
  std::string scope_;
  std::string last_;
};

struct Signer {
  std::shared_ptr<const node::Tenant> tenant;  // Null if the request is not signed.
  std::optional<SignatureChain> chain;
};

struct Keys {
  const node::Snapshot& known;
  int64_t now_ms = 0;
  // A key that is not known is then as none, since S3's clients must be given some key.
  bool forgives_strangers = false;

  // Throws a Fault, or returns null.
  std::shared_ptr<const node::Tenant> owner_of(std::string_view access_key) const;
};

// The x-amz-* parameters of a signed URL become headers. Throws a Fault.
Signer authenticate(Incoming& request, const Target& target, const Keys& keys);

// The same for a form, by its fields in lower case. What is signed is its policy.
std::shared_ptr<const node::Tenant> authenticate_form(const Headers& fields, const Keys& keys);

// For the two versions' files.
Signer check_version_2(Incoming& request, const Target& target, const Keys& keys);
std::string sign_version_2(std::string_view secret, std::string_view text);
void adopt_parameters(Incoming& request, const Target& target);
void check_clock(int64_t signed_ms, int64_t now_ms);
void check_signature(std::string_view expected, std::string_view given);

}  // namespace headrace::s3_gateway
