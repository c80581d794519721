// What a request's URL and host name.
#pragma once

#include "net/http_server.h"

namespace headrace::s3_gateway {

struct Target {
  std::string bucket;  // Empty for the service.
  std::string key;     // Empty for the bucket.
  bool has_bucket_in_host = false;
  std::string path;                                        // As it was sent.
  std::vector<std::pair<std::string, std::string>> query;  // Decoded, and in the order of sending.

  // `domains` are in lower case. BUCKET.localhost names a bucket too. Throws a Fault.
  static Target parse(const Incoming& request, std::span<const std::string> domains);

  const std::string* find(std::string_view parameter) const;
  bool has(std::string_view parameter) const { return find(parameter) != nullptr; }
  // Empty if it is absent.
  std::string text(std::string_view parameter) const;
  // Throws a Fault for one that is not a number.
  std::optional<uint64_t> number(std::string_view parameter) const;
};

// "a=1&b=2", where a '+' is a space.
std::vector<std::pair<std::string, std::string>> parse_query(std::string_view text);

// The parts between `mark`s, without the space around them. Empty ones are left out.
std::vector<std::string_view> split_at(char mark, std::string_view text);

}  // namespace headrace::s3_gateway
