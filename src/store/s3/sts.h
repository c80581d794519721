// Keys for a role, from the Security Token Service.
#pragma once

#include "net/http_client.h"
#include "store/s3/config.h"
#include "store/s3/credentials.h"

namespace headrace::s3 {

std::string sts_url(const Config& config);

// `role` has a profile's settings: role_arn, role_session_name, duration_seconds and external_id.
Credentials assume_role(const Config& config, const HttpOptions& options, const Section& role,
                        const Credentials& source);

// `role` has web_identity_token_file too.
Credentials assume_web_identity(const Config& config, const HttpOptions& options,
                                const Section& role);

}  // namespace headrace::s3
