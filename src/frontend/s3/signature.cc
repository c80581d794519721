#include "frontend/s3/signature.h"

#include <algorithm>

#include "base/text.h"
#include "frontend/s3/digests.h"
#include "frontend/s3/fault.h"
#include "store/s3/encoding.h"
#include "store/s3/signer.h"

namespace headrace::s3_gateway {
namespace {

constexpr std::string_view kScheme = "AWS4-HMAC-SHA256";
constexpr int64_t kLargestSkewMs = 15 * 60'000;
constexpr uint64_t kLongestLifeSeconds = 7 * 24 * 3600;

// What a request says of its signature.
struct Claim {
  std::string credential;  // ACCESS/DAY/REGION/s3/aws4_request
  std::string headers;
  std::string signature;
  std::string date;
  std::string payload;
  bool is_in_url = false;
};

Fault malformed(const Claim& claim, std::string_view message) {
  return {400,
          claim.is_in_url ? "AuthorizationQueryParametersError" : "AuthorizationHeaderMalformed",
          message};
}

// Any region will do: there is only one, and a client need not know its name.
size_t start_of_scope(const Claim& claim) {
  size_t at = claim.credential.size();
  for (int parts = 0; parts < 4 && at != std::string::npos && at > 0; ++parts)
    at = claim.credential.rfind('/', at - 1);
  if (at == std::string::npos || at == 0 || !claim.credential.ends_with("/s3/aws4_request") ||
      claim.credential.substr(at + 1, 9) != claim.date.substr(0, 8) + "/") {
    throw malformed(
        claim, "The credential must be KEY/DAY/REGION/s3/aws4_request, for the request's day.");
  }
  return at + 1;
}

// Deriving it costs more than the rest of a small request's signature.
const std::string& signing_key(const std::string& secret, std::string_view scope) {
  thread_local std::map<std::pair<std::string, std::string>, std::string> keys;
  if (keys.size() > 1024) keys.clear();
  std::string& key = keys[{secret, std::string(scope)}];
  if (!key.empty()) return key;
  std::string derived = "AWS4" + secret;
  for (const std::string_view part : split_at('/', scope)) derived = s3::hmac_sha256(derived, part);
  return key = derived;
}

std::optional<int64_t> parse_amz_date(std::string_view text) {
  if (text.size() != 16 || text[8] != 'T' || text[15] != 'Z') return std::nullopt;
  return s3::parse_iso_date(fmt::format("{}-{}-{}T{}:{}:{}Z", text.substr(0, 4), text.substr(4, 2),
                                        text.substr(6, 2), text.substr(9, 2), text.substr(11, 2),
                                        text.substr(13, 2)));
}

Claim claim_in_header(const Incoming& request, int64_t now_ms) {
  Claim claim{.date = std::string(request.header("x-amz-date")),
              .payload = std::string(request.header("x-amz-content-sha256"))};
  for (const std::string_view part :
       split_at(',', request.header("authorization").substr(kScheme.size()))) {
    const std::string_view value = part.substr(part.find('=') + 1);
    if (part.starts_with("Credential=")) claim.credential = value;
    if (part.starts_with("SignedHeaders=")) claim.headers = value;
    if (part.starts_with("Signature=")) claim.signature = value;
  }
  if (const auto date = s3::parse_http_date(request.header("date")); date && claim.date.empty())
    claim.date = s3::format_amz_date(*date);
  const std::optional<int64_t> time = parse_amz_date(claim.date);
  if (!time) throw access_denied("The request needs a valid Date or X-Amz-Date header.");
  check_clock(*time, now_ms);
  if (claim.payload.empty()) throw invalid_request("The header x-amz-content-sha256 is missing.");
  return claim;
}

Claim claim_in_url(const Target& target, int64_t now_ms) {
  Claim claim{target.text("X-Amz-Credential"),     target.text("X-Amz-SignedHeaders"),
              target.text("X-Amz-Signature"),      target.text("X-Amz-Date"),
              target.text("X-Amz-Content-Sha256"), true};
  if (claim.payload.empty()) claim.payload = s3::kUnsignedPayload;
  const std::optional<int64_t> time = parse_amz_date(claim.date);
  if (!time || target.text("X-Amz-Algorithm") != kScheme)
    throw malformed(claim, "X-Amz-Algorithm or X-Amz-Date is not valid.");
  const std::optional<uint64_t> life = s3::parse_number(target.text("X-Amz-Expires"));
  if (!life || *life > kLongestLifeSeconds)
    throw access_denied("X-Amz-Expires must be a number of seconds, up to a week.");
  if (*time > now_ms + kLargestSkewMs) throw access_denied("The request is not valid yet.");
  if (now_ms >= *time + static_cast<int64_t>(*life * 1000))
    throw access_denied("The request has expired.");
  return claim;
}

std::string canonical_query(const Target& target) {
  std::vector<std::pair<std::string, std::string>> sorted;
  for (const auto& [name, value] : target.query) {
    if (name != "X-Amz-Signature") sorted.emplace_back(percent_encode(name), percent_encode(value));
  }
  std::ranges::sort(sorted);
  std::string text;
  for (const auto& [name, value] : sorted)
    text.append(text.empty() ? "" : "&").append(name).append("=").append(value);
  return text;
}

// One that could be added on the way would change what the request does.
std::string canonical_headers(const Incoming& request, const Claim& claim) {
  const std::vector<std::string_view> names = split_at(';', claim.headers);
  if (std::ranges::count(names, "host") == 0) throw malformed(claim, "The host must be signed.");
  for (const auto& [name, value] : request.headers) {
    if (name.starts_with("x-amz-") && name != "x-amz-content-sha256" &&
        std::ranges::count(names, name) == 0)
      throw access_denied(fmt::format("The header {} is not signed.", quote(name)));
  }
  std::string text;
  for (const std::string_view name : names) {
    text.append(name).append(":");
    for (const char letter : s3::trimmed(request.header(name))) {
      const bool is_space = letter == ' ' || letter == '\t';
      if (!is_space || text.back() != ' ') text += is_space ? ' ' : letter;
    }
    text += '\n';
  }
  return text;
}

Signer check_version_4(const Incoming& request, const Target& target, const Claim& claim,
                       const Keys& keys) {
  const size_t start = start_of_scope(claim);
  const std::string scope = claim.credential.substr(start);
  auto tenant = keys.owner_of(claim.credential.substr(0, start - 1));
  if (!tenant) return {};
  const std::string& key = signing_key(tenant->key.secret, scope);
  const std::string rest =
      fmt::format("{}\n{}\n{}\n{}", canonical_query(target), canonical_headers(request, claim),
                  claim.headers, claim.payload);
  const auto signature_for = [&](std::string_view path) {
    const std::string hash =
        hash_of(Algorithm::kSha256, fmt::format("{}\n{}\n{}", request.method, path, rest));
    return s3::to_hex(s3::hmac_sha256(
        key, fmt::format("{}\n{}\n{}\n{}", kScheme, claim.date, scope, s3::to_hex(hash))));
  };
  // Some clients sign the path as they send it, and others in its one proper spelling.
  if (!is_same_secret(signature_for(target.path), claim.signature))
    check_signature(signature_for(percent_encode(percent_decode(target.path), "/")),
                    claim.signature);
  return {std::move(tenant), SignatureChain(key, claim.date, scope, claim.signature)};
}

}  // namespace

void SignatureChain::check(std::string_view kind, std::string_view hashes,
                           std::string_view signature) {
  last_ = s3::to_hex(s3::hmac_sha256(
      key_, fmt::format("{}-{}\n{}\n{}\n{}\n{}", kScheme, kind, date_, scope_, last_, hashes)));
  check_signature(last_, signature);
}

void SignatureChain::check_chunk(std::string_view hash, std::string_view signature) {
  check("PAYLOAD", fmt::format("{}\n{}", s3::kEmptyPayload, s3::to_hex(hash)), signature);
}

void SignatureChain::check_trailers(std::string_view hash, std::string_view signature) {
  check("TRAILER", s3::to_hex(hash), signature);
}

std::shared_ptr<const node::Tenant> Keys::owner_of(std::string_view access_key) const {
  if (const auto found = known.keys.find(access_key); found != known.keys.end())
    return found->second;
  if (forgives_strangers) return nullptr;
  throw Fault(403, "InvalidAccessKeyId", "The cluster does not know this access key.");
}

void check_clock(int64_t signed_ms, int64_t now_ms) {
  if (std::abs(signed_ms - now_ms) > kLargestSkewMs)
    throw Fault(403, "RequestTimeTooSkewed",
                "The clocks of the client and of the gateway are over 15 minutes apart.");
}

void check_signature(std::string_view expected, std::string_view given) {
  if (!is_same_secret(expected, given))
    throw Fault(403, "SignatureDoesNotMatch", "The signature is not that of this request and key.");
}

void adopt_parameters(Incoming& request, const Target& target) {
  for (const auto& [name, value] : target.query) {
    if (std::string header = lower_case(name); header.starts_with("x-amz-"))
      request.headers.try_emplace(std::move(header), value);
  }
}

Signer authenticate(Incoming& request, const Target& target, const Keys& keys) {
  const std::string_view header = request.header("authorization");
  const bool is_in_url = target.has("X-Amz-Algorithm") || target.has("X-Amz-Signature");
  if (!header.empty() && (is_in_url || target.has("Signature")))
    throw invalid_argument("A request is signed in a header or in its URL, and not in both.");
  if (header.starts_with(kScheme))
    return check_version_4(request, target, claim_in_header(request, keys.now_ms), keys);
  if (is_in_url) {
    Signer signer = check_version_4(request, target, claim_in_url(target, keys.now_ms), keys);
    adopt_parameters(request, target);
    return signer;
  }
  if (header.starts_with("AWS ") || target.has("Signature"))
    return check_version_2(request, target, keys);
  if (header.starts_with("AWS4-")) throw not_implemented("this kind of signature");
  if (!header.empty()) throw invalid_argument("The Authorization header is of no known kind.");
  return {};
}

std::shared_ptr<const node::Tenant> authenticate_form(const Headers& fields, const Keys& keys) {
  const auto field = [&](std::string_view name) -> const std::string& {
    const auto found = fields.find(name);
    if (found == fields.end())
      throw invalid_argument(fmt::format("The form has no field {}.", name));
    return found->second;
  };
  if (fields.contains("x-amz-credential")) {
    const Claim claim{.credential = field("x-amz-credential"), .date = field("x-amz-date")};
    const size_t start = start_of_scope(claim);
    auto tenant = keys.owner_of(claim.credential.substr(0, start - 1));
    if (!tenant) return nullptr;
    const std::string& key = signing_key(tenant->key.secret, claim.credential.substr(start));
    check_signature(s3::to_hex(s3::hmac_sha256(key, field("policy"))), field("x-amz-signature"));
    return tenant;
  }
  if (!fields.contains("awsaccesskeyid") && !fields.contains("policy")) return nullptr;
  auto tenant = keys.owner_of(field("awsaccesskeyid"));
  if (tenant)
    check_signature(sign_version_2(tenant->key.secret, field("policy")), field("signature"));
  return tenant;
}

}  // namespace headrace::s3_gateway
