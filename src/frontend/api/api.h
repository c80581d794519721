// A node's own HTTP API. docs/api.md is the reference.
#pragma once

#include "frontend/api/control.h"

namespace headrace::api {

// Thread-safe. The server must be stopped before it is dropped.
class Api {
 public:
  explicit Api(node::Node& node) : node_(node) {}

  // See HttpServer::Handler.
  void handle(Incoming request, Respond respond);

 private:
  void route(Incoming& request, const Respond& respond);
  bool route_reads(const Call& call, const Respond& respond);
  void read_block(const Call& call, bool wants_bytes, const Respond& respond);
  void post(const std::string& tenant, const Respond& respond, std::function<Reply()> work);
  Reply members();

  node::Node& node_;
  std::mutex mutex_;
  std::map<std::string, unsigned> waiting_;      // Calls, by tenant.
  std::pair<std::string, std::string> members_;  // A view's stamp, and its JSON.
  Workers syncer_{1};
  Workers workers_{16};
};

}  // namespace headrace::api
