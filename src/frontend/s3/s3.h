// The catalog's volumes as S3's buckets. docs/gateway-s3.md is the reference.
#pragma once

#include "frontend/gateway/gateway.h"

namespace headrace::s3_gateway {

// For a server that streams bodies. The gateway must outlive the server.
HttpServer::Handler make_handler(gateway::Gateway& gateway);

}  // namespace headrace::s3_gateway
