#include "store/s3/signer.h"

#include <fmt/core.h>

#include <algorithm>

#include "store/s3/encoding.h"

namespace headrace::s3 {
namespace {

void append_folded(std::string& text, std::string_view value) {
  for (const char letter : trimmed(value)) {
    if (letter != ' ' || text.back() != ' ') text += letter;
  }
}

}  // namespace

std::string encode_query(const Query& query) {
  std::string text;
  for (const auto& [name, value] : query) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, percent_encode(value));
  }
  return text;
}

std::string_view signature_of(const Request& request) {
  const std::string_view authorization = request.headers.at("authorization");
  return authorization.substr(authorization.rfind('=') + 1);
}

void Signer::sign(Request& request, std::string_view payload_hash, const Credentials& credentials,
                  std::string_view region, int64_t time_ms) {
  const std::string_view url = std::string_view(request.url).substr(request.url.find("://") + 3);
  const size_t slash = url.find('/');
  const size_t mark = std::min(url.find('?'), url.size());
  const std::string date = format_amz_date(time_ms);
  request.headers["host"] = url.substr(0, slash);
  request.headers["x-amz-date"] = date;
  if (!credentials.token.empty()) request.headers["x-amz-security-token"] = credentials.token;

  std::string canonical =
      fmt::format("{}\n{}\n{}\n", request.method, url.substr(slash, mark - slash),
                  url.substr(std::min(mark + 1, url.size())));
  std::string names;
  for (const auto& [name, value] : request.headers) {
    append_folded(canonical.append(name).append(":"), value);
    canonical += '\n';
    names.append(names.empty() ? "" : ";").append(name);
  }
  canonical.append("\n").append(names).append("\n").append(payload_hash);

  const std::string scope =
      fmt::format("{}/{}/{}/aws4_request", date.substr(0, 8), region, service_);
  const std::string signature = hmac_sha256(
      key_for(credentials.secret_key, scope),
      fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", date, scope, to_hex(sha256(canonical))));
  request.headers["authorization"] =
      fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                  credentials.access_key, scope, names, to_hex(signature));
}

std::string Signer::key_for(const std::string& secret, const std::string& scope) {
  const std::lock_guard lock(mutex_);
  if (secret != secret_ || scope != scope_) {
    std::string key = "AWS4" + secret;
    for (size_t at = 0, end = 0; at < scope.size(); at = end + 1) {
      end = std::min(scope.find('/', at), scope.size());
      key = hmac_sha256(key, scope.substr(at, end - at));
    }
    key_ = std::move(key);
    secret_ = secret;
    scope_ = scope;
  }
  return key_;
}

}  // namespace headrace::s3
