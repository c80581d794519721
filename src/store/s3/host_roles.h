// The roles that a container or an EC2 instance has. Their services are asked without any proxy.
#pragma once

#include "net/http_client.h"
#include "store/s3/config.h"
#include "store/s3/credentials.h"

namespace headrace::s3 {

// None outside a container. Refuses a URL that would carry the token across a network in the clear.
std::optional<std::string> container_url(const Config& config);
Credentials container_credentials(const Config& config, HttpOptions options);

// None if the metadata service is turned off.
std::optional<std::string> instance_url(const Config& config);
// None if there is no such service, or the instance has no role.
std::optional<Credentials> instance_credentials(const Config& config, HttpOptions options);

}  // namespace headrace::s3
