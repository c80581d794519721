#include "frontend/webhdfs/token.h"

#include <algorithm>

#include "base/process.h"
#include "frontend/gateway/text.h"
#include "frontend/webhdfs/fault.h"
#include "store/s3/encoding.h"

namespace headrace::hdfs_gateway {
namespace {

using webhdfs::NotWritable;
using webhdfs::writable_bytes;
using webhdfs::writable_number;
using webhdfs::WritableReader;

// It stands where Hadoop has the number of its master key.
constexpr uint64_t kFormat = 1;

std::string password_of(std::string_view identifier, const cluster::Key& key) {
  return s3::hmac_sha256(key.secret, fmt::format("headrace webhdfs token\n{}", identifier));
}

// Throws NotWritable.
Token decode(std::string text) {
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  text.resize(divide_up(text.size(), 4) * 4, '=');
  const std::string bytes = gateway::from_base64(text).value_or("");
  WritableReader parts(bytes);
  Token token;
  token.identifier = parts.writable_bytes();
  token.password = parts.writable_bytes();
  WritableReader fields(token.identifier);
  if (fields.byte() != 0) throw NotWritable();
  token.access_key = fields.writable_bytes();
  fields.writable_bytes();   // The renewer.
  fields.writable_bytes();   // The real user.
  fields.writable_number();  // When it was made.
  token.expires_ms = static_cast<int64_t>(fields.writable_number());
  fields.writable_number();
  if (fields.writable_number() != kFormat) throw NotWritable();
  return token;
}

}  // namespace

webhdfs::TokenParts Token::parts(bool is_secure, std::string_view service) const {
  return {identifier, password, is_secure ? "SWEBHDFS delegation" : "WEBHDFS delegation", service};
}

Token make_token(const cluster::Key& key, Duration life, std::string_view renewer) {
  const int64_t now = now_ms();
  Token token{.access_key = key.access, .expires_ms = now + (life / std::chrono::milliseconds(1))};
  token.identifier = writable_number(0) + writable_bytes(key.access) + writable_bytes(renewer) +
                     writable_bytes("") + writable_number(now) + writable_number(token.expires_ms) +
                     writable_number(0) + writable_number(kFormat);
  token.password = password_of(token.identifier, key);
  return token;
}

Token read_token(std::string_view text, const node::Snapshot& known) {
  Token token;
  try {
    token = decode(std::string(text));
  } catch (const NotWritable&) {
    throw Fault(Thrown::kInvalidToken, "The token is not one of this gateway's.");
  }
  const auto tenant = known.keys.find(token.access_key);
  if (tenant == known.keys.end() ||
      !gateway::is_same_secret(token.password, password_of(token.identifier, tenant->second->key)))
    throw Fault(Thrown::kInvalidToken, "The token was not made from a key that is in use.");
  if (token.expires_ms <= now_ms()) throw Fault(Thrown::kInvalidToken, "The token is expired.");
  return token;
}

}  // namespace headrace::hdfs_gateway
