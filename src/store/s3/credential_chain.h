// Finds credentials where AWS's own tools do, in their order.
#pragma once

#include "net/http_client.h"
#include "store/s3/config.h"
#include "store/s3/credentials.h"

namespace headrace::s3 {

// Nothing is read or sent until the source is called. It stays with the first place that gives
// keys, so that a run never changes its identity.
CredentialCache::Source credential_chain(const Config& config, const HttpOptions& options);

}  // namespace headrace::s3
