// What a request's URL and host name.
#pragma once

#include "frontend/gateway/text.h"
#include "net/http_server.h"

namespace headrace::s3_gateway {

using gateway::parse_query;
using gateway::split_at;

struct Target {
  std::string bucket;  // Empty for the service.
  std::string key;     // Empty for the bucket.
  bool has_bucket_in_host = false;
  std::string path;  // As it was sent.
  gateway::Query query;

  // `domains` are in lower case. BUCKET.localhost names a bucket too. Throws a Fault.
  static Target parse(const Incoming& request, std::span<const std::string> domains);

  const std::string* find(std::string_view parameter) const;
  bool has(std::string_view parameter) const { return find(parameter) != nullptr; }
  // Empty if it is absent.
  std::string text(std::string_view parameter) const;
  // Throws a Fault for one that is not a number.
  std::optional<uint64_t> number(std::string_view parameter) const;
};

}  // namespace headrace::s3_gateway
