#include "store/s3/credential_chain.h"

#include "base/text.h"
#include "store/s3/credential_process.h"
#include "store/s3/credential_text.h"
#include "store/s3/host_roles.h"
#include "store/s3/sts.h"

namespace headrace::s3 {
namespace {

constexpr int kMostChainedRoles = 8;

// Each is none where nothing is set, and throws where something is set and does not work.
using Found = std::optional<Credentials>;
using Link = Found (*)(const Config&, const HttpOptions&);

bool has(const Section& profile, std::string_view name) { return !value_of(profile, name).empty(); }

bool has_keys(const Section& profile) {
  return has(profile, "aws_access_key_id") || has(profile, "aws_secret_access_key");
}

bool assumes_role(const Section& profile) {
  return has(profile, "role_arn") && !has(profile, "web_identity_token_file");
}

Found from_environment(const Config& config, const HttpOptions& /*options*/) {
  Credentials keys{.access_key = config.variable("AWS_ACCESS_KEY_ID"),
                   .secret_key = config.variable("AWS_SECRET_ACCESS_KEY"),
                   .token = config.variable("AWS_SESSION_TOKEN"),
                   .origin = "the environment"};
  if (keys.access_key.empty()) return std::nullopt;
  return checked(std::move(keys));
}

Found from_web_identity(const Config& config, const HttpOptions& options) {
  const std::string file = config.variable("AWS_WEB_IDENTITY_TOKEN_FILE");
  if (file.empty() || assumes_role(config.profile())) return std::nullopt;
  const Section role{
      {"web_identity_token_file", file},
      {"role_arn", config.setting("AWS_ROLE_ARN", "role_arn")},
      {"role_session_name", config.setting("AWS_ROLE_SESSION_NAME", "role_session_name")}};
  if (!has(role, "role_arn")) {
    throw Error(Code::kUsage, "AWS_WEB_IDENTITY_TOKEN_FILE is set, and AWS_ROLE_ARN is not");
  }
  return assume_web_identity(config, options, role);
}

Found from_container(const Config& config, const HttpOptions& options) {
  if (!container_url(config)) return std::nullopt;
  return container_credentials(config, options);
}

Found from_instance(const Config& config, const HttpOptions& options) {
  return instance_credentials(config, options);
}

Error needs_aws_command(const std::string& name, std::string_view what) {
  return Error(Code::kUnsupported, "the profile {} uses {}, which only the AWS CLI can do",
               quote(name), what)
      .with_hint(fmt::format("use another profile that has: credential_process = aws configure "
                             "export-credentials --profile {}",
                             printable(name)));
}

// Those that a profile has without the help of another.
Found own_keys(const Config& config, const HttpOptions& options, const std::string& name) {
  const Section& profile = config.profile(name);
  const std::string origin = "the profile " + quote(name);
  if (has(profile, "web_identity_token_file")) return assume_web_identity(config, options, profile);
  if (has_keys(profile)) {
    return checked({.access_key = value_of(profile, "aws_access_key_id"),
                    .secret_key = value_of(profile, "aws_secret_access_key"),
                    .token = value_of(profile, "aws_session_token"),
                    .origin = origin});
  }
  if (has(profile, "credential_process")) {
    return credentials_from_process(value_of(profile, "credential_process"),
                                    "the credential_process of " + origin);
  }
  if (has(profile, "sso_session") || has(profile, "sso_start_url")) {
    throw needs_aws_command(name, "single sign-on (SSO)");
  }
  if (has(profile, "login_session")) throw needs_aws_command(name, "`aws login`");
  return std::nullopt;
}

Link named_source(const std::string& name, const std::string& source) {
  const std::string word = lower_case(source);
  if (word == "environment") return from_environment;
  if (word == "ecscontainer") return from_container;
  if (word == "ec2instancemetadata") return from_instance;
  throw Error(Code::kInvalid,
              "the profile {}: credential_source is Environment, EcsContainer or "
              "Ec2InstanceMetadata, not {}",
              quote(name), quote(source));
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by kMostChainedRoles.
Credentials role_keys(const Config& config, const HttpOptions& options, const std::string& name,
                      int depth) {
  const Section& profile = config.profile(name);
  if (has(profile, "mfa_serial")) throw needs_aws_command(name, "MFA");
  if (has(profile, "source_profile") == has(profile, "credential_source")) {
    throw Error(Code::kInvalid,
                "the profile {} has a role_arn, and so needs one of source_profile and "
                "credential_source",
                quote(name));
  }
  if (depth == kMostChainedRoles) {
    throw Error(Code::kInvalid, "the source_profile of {} leads in a circle", quote(name));
  }
  const std::string source = value_of(profile, "source_profile");
  Found keys;
  if (source.empty()) {
    keys = named_source(name, value_of(profile, "credential_source"))(config, options);
  } else if (assumes_role(config.profile(source)) && !has_keys(config.profile(source))) {
    keys = role_keys(config, options, source, depth + 1);
  } else {
    keys = own_keys(config, options, source);
  }
  if (!keys) {
    throw Unavailable(
        Error(Code::kIo, "the source of the profile {} has no credentials", quote(name)));
  }
  return assume_role(config, options, profile, *keys);
}

Found from_profile(const Config& first, const HttpOptions& options) {
  const Config config = first.read_again();
  const auto server = [](const Config& of) { return of.endpoint("s3").value_or(Url()).origin(); };
  if (server(config) != server(first)) {  // Its keys may be the new server's.
    throw Error(Code::kIo, "the profile {} has been given another endpoint",
                quote(config.profile_name()));
  }
  if (assumes_role(config.profile())) return role_keys(config, options, config.profile_name(), 0);
  return own_keys(config, options, config.profile_name());
}

std::vector<Link> links_of(const Config& config) {
  // The host's role is no business of a server that a profile names.
  if (config.has_own_endpoint()) return {from_profile};
  if (config.is_chosen()) return {from_profile, from_container, from_instance};
  return {from_environment, from_web_identity, from_profile, from_container, from_instance};
}

Error none_found(const Config& config) {
  if (config.is_chosen()) {
    return Error(Code::kIo, "no credentials were found in the profile {}",
                 quote(config.profile_name()))
        .with_hint("give it keys, or for a public bucket no_sign_request = true");
  }
  return Error(
             Code::kIo,
             "no credentials were found in the environment, the profile {} or a role of this host",
             quote(config.profile_name()))
      .with_hint(
          "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or for a public bucket "
          "AWS_NO_SIGN_REQUEST=true");
}

}  // namespace

CredentialCache::Source credential_chain(const Config& config, const HttpOptions& options) {
  return [config, options, links = links_of(config), origin = std::string()]() mutable {
    for (const Link link : links) {
      if (Found keys = link(config, options)) {
        links = {link};
        origin = keys->origin;
        return *std::move(keys);
      }
    }
    if (origin.empty()) throw none_found(config);
    throw Unavailable(Error(Code::kIo, "the credentials from {} cannot be renewed", origin));
  };
}

}  // namespace headrace::s3
