#include "frontend/s3/target.h"

#include <algorithm>

#include "base/text.h"
#include "frontend/s3/fault.h"
#include "store/s3/encoding.h"

namespace headrace::s3_gateway {
namespace {

// The longest domain wins, since one may lie in another.
std::string bucket_in(std::string_view header, std::span<const std::string> domains) {
  const std::string host = lower_case(header.substr(0, header.find(':')));
  size_t longest = host.ends_with(".localhost") ? std::string_view(".localhost").size() : 0;
  for (const std::string& domain : domains) {
    if (host == domain) return "";
    if (host.ends_with("." + domain)) longest = std::max(longest, domain.size() + 1);
  }
  return longest == 0 ? "" : host.substr(0, host.size() - longest);
}

}  // namespace

Target Target::parse(const Incoming& request, std::span<const std::string> domains) {
  const std::string_view whole = request.target;
  Target target{.bucket = bucket_in(request.header("host"), domains),
                .path = std::string(whole.substr(0, whole.find('?')))};
  if (!target.path.starts_with('/'))
    throw Fault(400, "InvalidURI", "The path must start with '/'.");
  target.query = parse_query(whole.substr(std::min(target.path.size() + 1, whole.size())));
  target.has_bucket_in_host = !target.bucket.empty();
  std::string_view rest = std::string_view(target.path).substr(1);
  if (!target.has_bucket_in_host) {
    const std::string_view first = rest.substr(0, rest.find('/'));
    target.bucket = percent_decode(first);
    rest.remove_prefix(std::min(first.size() + 1, rest.size()));
  }
  target.key = percent_decode(rest);
  // A grant's place is the bucket and the key, one after the other.
  if (target.bucket.find('/') != std::string::npos || (target.bucket.empty() && !rest.empty()))
    throw Fault(400, "InvalidBucketName", "No bucket can have that name.");
  return target;
}

const std::string* Target::find(std::string_view parameter) const {
  const auto found = std::ranges::find(
      query, parameter, [](const auto& one) -> std::string_view { return one.first; });
  return found == query.end() ? nullptr : &found->second;
}

std::string Target::text(std::string_view parameter) const {
  const std::string* found = find(parameter);
  return found == nullptr ? "" : *found;
}

std::optional<uint64_t> Target::number(std::string_view parameter) const {
  const std::string* found = find(parameter);
  if (found == nullptr || found->empty()) return std::nullopt;
  if (const auto parsed = s3::parse_number(*found)) return parsed;
  throw invalid_argument(fmt::format("{} must be a number, not {}.", parameter, quote(*found)));
}

}  // namespace headrace::s3_gateway
