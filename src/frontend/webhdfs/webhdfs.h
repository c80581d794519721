// The catalog's volumes as the top directories of an HDFS. docs/gateway-webhdfs.md is the
// reference.
#pragma once

#include "frontend/gateway/gateway.h"

namespace headrace::hdfs_gateway {

// For a server that streams bodies. The gateway must outlive the server.
HttpServer::Handler make_handler(gateway::Gateway& gateway);

}  // namespace headrace::hdfs_gateway
