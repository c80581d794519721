#include <openssl/hmac.h>

#include <algorithm>
#include <array>

#include "frontend/s3/digests.h"
#include "frontend/s3/fault.h"
#include "frontend/s3/signature.h"
#include "store/s3/encoding.h"

namespace headrace::s3_gateway {
namespace {

// This version signs only these parameters, and those that set headers of the answer.
constexpr auto kSigned = std::to_array<std::string_view>(
    {"accelerate",  "acl",      "analytics",   "cors",           "delete",       "inventory",
     "lifecycle",   "location", "logging",     "metrics",        "notification", "object-lock",
     "partNumber",  "policy",   "replication", "requestPayment", "restore",      "select",
     "select-type", "tagging",  "torrent",     "uploadId",       "uploads",      "versionId",
     "versioning",  "versions", "website"});

std::string resource_of(const Target& target) {
  std::string text = (target.has_bucket_in_host ? "/" + target.bucket : "") + target.path;
  std::multimap<std::string_view, std::string_view> sorted;
  for (const auto& [name, value] : target.query) {
    if (std::ranges::count(kSigned, name) > 0 || name.starts_with("response-"))
      sorted.emplace(name, value);
  }
  for (char mark = '?'; const auto& [name, value] : sorted)
    text +=
        fmt::format("{}{}{}{}", std::exchange(mark, '&'), name, value.empty() ? "" : "=", value);
  return text;
}

std::string text_to_sign(const Incoming& request, std::string_view date,
                         std::string_view resource) {
  std::string text = fmt::format("{}\n{}\n{}\n{}\n", request.method, request.header("content-md5"),
                                 request.header("content-type"), date);
  for (const auto& [name, value] : request.headers) {
    if (name.starts_with("x-amz-")) text += fmt::format("{}:{}\n", name, s3::trimmed(value));
  }
  return text.append(resource);
}

// Returns what stands for the date.
std::string check_time(const Incoming& request, const Target& target, int64_t now_ms) {
  if (target.has("Signature")) {
    const std::optional<uint64_t> end = s3::parse_number(target.text("Expires"));
    if (!end || std::cmp_less_equal(*end, now_ms / 1000))
      throw access_denied("The request has expired.");
    return target.text("Expires");
  }
  const std::string_view own = request.header("x-amz-date");
  const auto time =
      s3::parse_http_date(request.headers.contains("x-amz-date") ? own : request.header("date"));
  if (!time || *time < 0)
    throw access_denied("The request needs a valid Date or X-Amz-Date header.");
  check_clock(*time, now_ms);
  return std::string(own.empty() ? request.header("date") : "");
}

}  // namespace

std::string sign_version_2(std::string_view secret, std::string_view text) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> out{};
  unsigned size = 0;
  if (HMAC(EVP_sha1(), secret.data(), static_cast<int>(secret.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), out.data(),
           &size) == nullptr) {
    throw not_implemented("Signature Version 2, since its OpenSSL refuses SHA-1");
  }
  return s3::to_base64(std::string(out.begin(), out.begin() + size));
}

Signer check_version_2(Incoming& request, const Target& target, const Keys& keys) {
  // It would leave their names unsigned.
  if (target.has("retention") || target.has("legal-hold"))
    throw not_implemented("a version's lock under Signature Version 2");
  std::string access = target.text("AWSAccessKeyId");
  std::string signature = target.text("Signature");
  if (target.has("Signature")) {
    // It leaves some settings' names unsigned, and without one it would name the bucket itself.
    if (target.key.empty() && (request.method == "PUT" || request.method == "DELETE"))
      throw not_implemented("changes to a bucket by a URL of Signature Version 2");
    adopt_parameters(request, target);
  } else {
    const std::string_view proof = request.header("authorization").substr(4);
    const size_t colon = proof.rfind(':');
    if (colon == std::string_view::npos)
      throw invalid_argument("The Authorization header must be AWS KEY:SIGNATURE.");
    access = proof.substr(0, colon);
    signature = proof.substr(colon + 1);
  }
  const std::string date = check_time(request, target, keys.now_ms);
  auto tenant = keys.owner_of(access);
  if (!tenant) return {};
  const auto signature_for = [&](const Target& spelled) {
    return sign_version_2(tenant->key.secret, text_to_sign(request, date, resource_of(spelled)));
  };
  if (is_same_secret(signature_for(target), signature)) return {std::move(tenant)};
  // botocore signs a bucket with a '/' after it, and sends it without.
  Target slashed = target;
  if (target.key.empty() && !target.path.ends_with('/')) slashed.path += '/';
  check_signature(signature_for(slashed), signature);
  return {std::move(tenant)};
}

}  // namespace headrace::s3_gateway
