#include "store/s3/endpoint.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "base/text.h"

namespace headrace::s3 {
namespace {

bool fits_in_host(std::string_view bucket) {
  return bucket.size() >= 3 && bucket.size() <= 63 &&
         bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == std::string::npos &&
         std::isalnum(bucket.front()) != 0 && std::isalnum(bucket.back()) != 0;
}

bool is_ip_address(std::string_view host) {
  return host.starts_with('[') || host.find_first_not_of("0123456789.") == std::string::npos;
}

}  // namespace

std::string_view aws_domain(std::string_view region) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kPartitions{{
      {"cn-", "amazonaws.com.cn"},
      {"eusc-", "amazonaws.eu"},
      {"us-iso-", "c2s.ic.gov"},
      {"us-isob-", "sc2s.sgov.gov"},
      {"eu-isoe-", "cloud.adc-e.uk"},
      {"us-isof-", "csp.hci.ic.gov"},
  }};
  for (const auto& [prefix, domain] : kPartitions) {
    if (region.starts_with(prefix)) return domain;
  }
  return "amazonaws.com";
}

Endpoint::Endpoint(const Config& config, std::string bucket)
    : bucket_(std::move(bucket)), custom_(config.endpoint("s3")) {
  const auto in_name = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (!std::ranges::all_of(bucket_, in_name) || bucket_.starts_with('.')) {
    throw Error(Code::kUsage, "{} is not a bucket's name", quote(bucket_))
        .with_hint("a place is s3://BUCKET/KEY; a server's address goes in AWS_ENDPOINT_URL");
  }
  const std::string style = lower_case(value_of(config.profile(), "s3.addressing_style"));
  if (style == "virtual") {
    is_virtual_host_ = fits_in_host(bucket_) && !(custom_ && is_ip_address(custom_->host));
  } else if (style.empty() || style == "auto") {
    // A wildcard certificate covers one label.
    is_virtual_host_ = !custom_ && fits_in_host(bucket_) && bucket_.find('.') == std::string::npos;
  } else if (style != "path") {
    throw Error(Code::kInvalid, "the profile {}: addressing_style is auto, path or virtual, not {}",
                quote(config.profile_name()), quote(style));
  }
  const bool fips = is_true(config.setting("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"));
  const bool dual = is_true(config.setting("AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint"));
  aws_service_ = fmt::format("s3{}{}", fips ? "-fips" : "", dual ? ".dualstack" : "");
  const std::string region = config.region();
  // The partition of GovCloud shares the usual domain, but not its buckets.
  server_ = custom_ ? custom_->origin() + custom_->path
                    : fmt::format("https://s3.{}{}", region.starts_with("us-gov-") ? "us-gov." : "",
                                  aws_domain(region));
}

std::string Endpoint::bucket_url(std::string_view region) const {
  const std::string_view scheme = custom_ ? std::string_view(custom_->scheme) : "https";
  const std::string rest = custom_
                               ? custom_->authority() + custom_->path
                               : fmt::format("{}.{}.{}", aws_service_, region, aws_domain(region));
  return is_virtual_host_ ? fmt::format("{}://{}.{}", scheme, bucket_, rest)
                          : fmt::format("{}://{}/{}", scheme, rest, bucket_);
}

}  // namespace headrace::s3
