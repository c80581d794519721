// Where a bucket's requests go.
#pragma once

#include "store/s3/config.h"

namespace headrace::s3 {

// For a bucket whose region nobody has named.
inline constexpr std::string_view kDefaultRegion = "us-east-1";

// The domain of AWS's servers in a region: "amazonaws.com", or another partition's.
std::string_view aws_domain(std::string_view region);

class Endpoint {
 public:
  Endpoint(const Config& config, std::string bucket);

  // Without a '/' at the end.
  std::string bucket_url(std::string_view region) const;
  // The same in all regions of a partition, as a bucket's name is.
  const std::string& server() const { return server_; }
  bool is_aws() const { return !custom_; }

 private:
  std::string bucket_;
  std::optional<Url> custom_;
  std::string server_;
  std::string aws_service_;  // Such as "s3-fips.dualstack".
  bool is_virtual_host_ = false;
};

}  // namespace headrace::s3
