#include "store/s3/credential_chain.h"

#include "base/text.h"

namespace headrace::s3 {

CredentialCache::Source credential_chain(const Config& config, const HttpOptions& /*options*/) {
  return [config]() -> Credentials {
    if (!config.is_chosen() && !config.variable("AWS_ACCESS_KEY_ID").empty()) {
      return {.access_key = config.variable("AWS_ACCESS_KEY_ID"),
              .secret_key = config.variable("AWS_SECRET_ACCESS_KEY"),
              .token = config.variable("AWS_SESSION_TOKEN"),
              .origin = "the environment"};
    }
    const Section profile = config.read_again().profile();
    if (!profile.contains("aws_access_key_id")) throw Error(Code::kIo, "no credentials were found");
    return {.access_key = value_of(profile, "aws_access_key_id"),
            .secret_key = value_of(profile, "aws_secret_access_key"),
            .token = value_of(profile, "aws_session_token"),
            .origin = "the profile " + quote(config.profile_name())};
  };
}

}  // namespace headrace::s3
