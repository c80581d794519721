// The routes that use the catalog, and so may wait.
#pragma once

#include "node/node.h"

namespace headrace::api {

struct Call {
  std::string method;
  std::vector<std::string> path;  // After /v1/, decoded.
  cluster::Parameters parameters;
  std::string body;
  node::Asker asker;
};

// Throws kNotFound for a route that there is not.
Json control(node::Node& node, const Call& call);

// Those for tenants, rules and draining, which need no node. None if it is not one of them.
std::optional<Json> administer(const node::Catalog& catalog, const Call& call);

std::vector<std::string> parts_of(std::string_view target);

}  // namespace headrace::api
