#include "store/s3/sts.h"

#include <cstdlib>

#include "base/process.h"
#include "base/text.h"
#include "store/s3/answer.h"
#include "store/s3/credential_text.h"
#include "store/s3/encoding.h"
#include "store/s3/endpoint.h"
#include "store/s3/signer.h"

namespace headrace::s3 {
namespace {

std::string region_of(const Config& config) {
  return config.region().empty() ? std::string(kDefaultRegion) : config.region();
}

Query form_of(const std::string& action, const Section& role) {
  Query form{{"Action", action},
             {"Version", "2011-06-15"},
             {"RoleArn", value_of(role, "role_arn")},
             {"RoleSessionName", value_of(role, "role_session_name")},
             {"DurationSeconds", value_of(role, "duration_seconds")}};
  std::erase_if(form, [](const auto& entry) { return entry.second.empty(); });
  form.try_emplace("RoleSessionName", fmt::format("headrace-{}", now_ms() / 1000));
  return form;
}

Request request_of(const Config& config, std::string_view body) {
  return {.method = "POST",
          .url = sts_url(config),
          .headers = {{"content-type", "application/x-www-form-urlencoded; charset=utf-8"}},
          .body = body};
}

Credentials credentials_of(const Answer& answer, const char* result, const Section& role) {
  const std::string origin = "the role " + printable(value_of(role, "role_arn"));
  if (!answer.succeeded()) {
    Error error(Code::kIo, "STS does not grant {}: {}", origin, answer.describe());
    // A token may be too new for STS, or be about to be replaced.
    if (answer.is_worth_retrying() ||
        answer.is({"InvalidIdentityToken", "ExpiredTokenException"})) {
      throw Unavailable(std::move(error),
                        answer.status == 429 || answer.is({"Throttling", "ThrottlingException",
                                                           "RequestLimitExceeded", "SlowDown"}));
    }
    throw std::move(error).with_hint("check the role's name and its trust policy");
  }
  const Xml keys = answer.xml.child(result).child("Credentials");
  return checked({.access_key = std::string(trimmed(keys["AccessKeyId"])),
                  .secret_key = std::string(trimmed(keys["SecretAccessKey"])),
                  .token = std::string(trimmed(keys["SessionToken"])),
                  .expires_ms = expiry_of(trimmed(keys["Expiration"]), origin),
                  .origin = origin});
}

}  // namespace

std::string sts_url(const Config& config) {
  if (const auto custom = config.endpoint("sts")) return custom->origin() + custom->path + "/";
  const std::string region = region_of(config);
  // In GovCloud the usual name is the FIPS one.
  const bool fips = is_true(config.setting("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint")) &&
                    !region.starts_with("us-gov-");
  return fmt::format("https://sts{}.{}.{}/", fips ? "-fips" : "", region, aws_domain(region));
}

Credentials assume_role(const Config& config, const HttpOptions& options, const Section& role,
                        const Credentials& source) {
  Query form = form_of("AssumeRole", role);
  if (role.contains("external_id")) form["ExternalId"] = value_of(role, "external_id");
  const std::string body = encode_query(form);
  const auto send = [&](int64_t time_ms) {
    Request request = request_of(config, body);
    Signer("sts").sign(request, to_hex(sha256(body)), source, region_of(config), time_ms);
    return read_answer(HttpClient(options).send(request), "AssumeRoleResponse",
                       {source.secret_key, source.token, signature_of(request)});
  };
  Answer answer = send(now_ms());
  const int64_t server_ms = parse_http_date(answer.header("date")).value_or(now_ms());
  if (!answer.ok() && std::abs(server_ms - now_ms()) > kHarmlessSkewMs) answer = send(server_ms);
  return credentials_of(answer, "AssumeRoleResult", role);
}

Credentials assume_web_identity(const Config& config, const HttpOptions& options,
                                const Section& role) {
  const std::string token =
      read_token_file(config.expand(value_of(role, "web_identity_token_file")));
  Query form = form_of("AssumeRoleWithWebIdentity", role);
  form["WebIdentityToken"] = token;
  const std::string body = encode_query(form);
  const Answer answer = read_answer(HttpClient(options).send(request_of(config, body)),
                                    "AssumeRoleWithWebIdentityResponse", {token});
  return credentials_of(answer, "AssumeRoleWithWebIdentityResult", role);
}

}  // namespace headrace::s3
