// Delegation tokens. One is signed with its tenant's secret, so no gateway need remember it, and
// whoever has the key can make one. docs/formats.md has the format.
#pragma once

#include "node/snapshot.h"
#include "store/webhdfs/writable.h"

namespace headrace::hdfs_gateway {

inline constexpr Duration kTokenLife = std::chrono::hours(7 * 24);

struct Token {
  std::string identifier;
  std::string password;
  std::string access_key;
  int64_t expires_ms = 0;

  // They last while it and `service` do.
  webhdfs::TokenParts parts(bool is_secure, std::string_view service) const;
};

Token make_token(const cluster::Key& key, Duration life, std::string_view renewer);

// From its text in a URL. Throws a Fault unless it was made from a key that is known, and is valid.
Token read_token(std::string_view text, const node::Snapshot& known);

}  // namespace headrace::hdfs_gateway
