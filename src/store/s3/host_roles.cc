#include "store/s3/host_roles.h"

#include <algorithm>
#include <array>

#include "base/settings.h"
#include "base/text.h"
#include "net/retry.h"
#include "store/s3/credential_text.h"
#include "store/s3/encoding.h"

namespace headrace::s3 {
namespace {

// Those of ECS and of EKS Pod Identity.
constexpr std::array<std::string_view, 3> kAgents{"169.254.170.2", "169.254.170.23",
                                                  "[fd00:ec2::23]"};
constexpr Duration kContainerTimeout = std::chrono::seconds(2);

HttpOptions nearby(HttpOptions options, Duration timeout) {
  options.use_proxy = false;
  options.connect_timeout = options.silence_timeout = timeout;
  return options;
}

const std::string& body_of(const Response& response, std::string_view service) {
  if (response.ok()) return response.body;
  const std::string cause =
      response.status == 0 ? response.problem : fmt::format("it answers {}", response.status);
  const std::string message = fmt::format("{} gives no credentials: {}", service, cause);
  if (is_transient(response)) {
    throw Unavailable(Error(Code::kIo, "{}", message), response.status == 429);
  }
  throw Error(Code::kIo, "{}", message);
}

}  // namespace

std::optional<std::string> container_url(const Config& config) {
  const std::string relative = config.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  if (!relative.empty()) {
    return fmt::format("http://{}{}{}", kAgents[0], relative.starts_with('/') ? "" : "/", relative);
  }
  std::string full = config.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
  if (full.empty()) return std::nullopt;
  const std::optional<Url> url = parse_url(full);
  if (!url || (url->scheme != "https" && !url->is_loopback() &&
               std::ranges::find(kAgents, url->host) == kAgents.end())) {
    throw Error(Code::kUsage,
                "AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, or name loopback or the agent "
                "of ECS or EKS");
  }
  return full;
}

Credentials container_credentials(const Config& config, HttpOptions options) {
  const std::optional<std::string> url = container_url(config);
  if (!url) throw Error(Code::kIo, "no credentials: no AWS_CONTAINER_CREDENTIALS_ variable is set");
  Request request{.url = *url};
  const std::string file = config.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const std::string token =
      file.empty() ? config.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN") : read_token_file(file);
  if (!token.empty()) request.headers["authorization"] = token;
  const Response response = HttpClient(nearby(std::move(options), kContainerTimeout)).send(request);
  return credentials_from_json(body_of(response, "the container's agent"), "the container's role");
}

std::optional<std::string> instance_url(const Config& config) {
  if (is_true(config.variable("AWS_EC2_METADATA_DISABLED"))) return std::nullopt;
  std::string url =
      config.setting("AWS_EC2_METADATA_SERVICE_ENDPOINT", "ec2_metadata_service_endpoint");
  if (url.empty()) {
    const std::string mode = config.setting("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
                                            "ec2_metadata_service_endpoint_mode");
    return lower_case(mode) == "ipv6" ? "http://[fd00:ec2::254]" : "http://169.254.169.254";
  }
  if (!parse_url(url)) throw Error(Code::kUsage, "AWS_EC2_METADATA_SERVICE_ENDPOINT is not a URL");
  url.resize(url.find_last_not_of('/') + 1);
  return url;
}

std::optional<Credentials> instance_credentials(const Config& config, HttpOptions options) {
  constexpr std::string_view kService = "the instance's metadata service";
  const std::optional<std::string> url = instance_url(config);
  if (!url) return std::nullopt;
  const std::string timeout =
      config.setting("AWS_METADATA_SERVICE_TIMEOUT", "metadata_service_timeout");
  HttpClient client(nearby(std::move(options), parse_duration("AWS_METADATA_SERVICE_TIMEOUT",
                                                              timeout.empty() ? "1" : timeout)));
  const Response session =
      client.send({.method = "PUT",
                   .url = *url + "/latest/api/token",
                   .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "300"}}});
  if (session.failure == Response::Failure::kUnreachable) return std::nullopt;
  // By default the token's answer may make one hop, and never reaches a container.
  const bool lacks_tokens = session.failure == Response::Failure::kBroken ||
                            (session.status >= 403 && session.status <= 405);
  Request request{.url = *url + "/latest/meta-data/iam/security-credentials/"};
  if (!lacks_tokens) {
    request.headers["x-aws-ec2-metadata-token"] = trimmed(body_of(session, kService));
  } else if (is_true(config.setting("AWS_EC2_METADATA_V1_DISABLED", "ec2_metadata_v1_disabled"))) {
    return std::nullopt;
  }
  const Response roles = client.send(request);
  // The service is there and wants a token, so the next request for one may be answered.
  if (session.status == 0 && roles.status == 401) {
    throw Unavailable(
        Error(Code::kIo, "{} gives no token: {}", kService, session.problem)
            .with_hint("in a container, the instance's metadata hop limit must be at least 2"));
  }
  const bool is_busy = roles.status != 0 && is_transient(roles);
  if (roles.status == 404 || (lacks_tokens && !roles.ok() && !is_busy)) return std::nullopt;
  const std::string_view role = trimmed(body_of(roles, kService));
  request.url += percent_encode(role.substr(0, role.find('\n')), "+=,@");
  return credentials_from_json(body_of(client.send(request), kService), "the instance's role");
}

}  // namespace headrace::s3
