// The settings of a node's gateways. docs/gateways.md is the manual.
#pragma once

#include <string>
#include <vector>

namespace headrace::node {

struct GatewayOptions {
  std::string s3;                       // The address to listen on. With none, it is not offered.
  std::vector<std::string> s3_domains;  // A host BUCKET.DOMAIN names a bucket.
  std::string s3_region = "us-east-1";
  std::string bucket_pool;  // For the volumes that S3 clients make.

  std::string webhdfs;
  bool trusts_user_names = false;  // A bare `user.name` is then the tenant of that name.

  std::string nfs;
  std::vector<std::string> exports;  // Each as a line of /etc/exports.
};

}  // namespace headrace::node
