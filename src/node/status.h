// What a node says of itself and of the cluster.
#pragma once

#include "net/metrics_server.h"
#include "node/site.h"

namespace headrace::node {

// This node's figures, as its heartbeat carries them.
Json stats_of(Site& site, const HttpServer::Counters& http);

// With the catalog down, it has this node's figures and what it last knew of the others.
Json status_of(Site& site, const HttpServer::Counters& http, const Tenant& tenant);

std::vector<Metric> metrics_of(Site& site, const HttpServer::Counters& http);

}  // namespace headrace::node
