#include "frontend/nfs/handle.h"

#include "base/random.h"
#include "frontend/nfs/xdr.h"
#include "store/s3/encoding.h"

namespace headrace::nfs {
namespace {

constexpr uint32_t kFormat = 1;
constexpr size_t kSignatureBytes = 16;
constexpr size_t kHandleBytes = 4 + (4 * 8) + kSignatureBytes;

}  // namespace

Handle Handle::parse(std::string_view bytes) {
  if (bytes.size() != kHandleBytes || *Decoded(xdr_u_int, bytes) != kFormat)
    throw volume::Refusal(kBadHandle, "a handle");
  const auto next = [&bytes] { return *Decoded(xdr_u_quad_t, bytes); };
  return {next(), next(), next(), next()};
}

std::string Handle::signed_for(const volume::Description& description) const {
  Encoder fields;
  fields.number(kFormat).wide(volume).wide(exported).wide(top).wide(inode);
  return fields.bytes +
         s3::hmac_sha256(description.identity, fields.bytes).substr(0, kSignatureBytes);
}

// It must not give the identity away.
uint64_t key_of(const volume::Description& description) {
  return key_of(s3::hmac_sha256(description.identity, description.name));
}

uint64_t key_of(std::string_view text) { return derive(0, text); }

}  // namespace headrace::nfs
