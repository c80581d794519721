// A node's own HTTP API. docs/api.md is the reference.
#pragma once

#include "frontend/api/control.h"
#include "frontend/web/overview.h"

namespace headrace::api {

// Thread-safe. The server must be stopped before it is dropped.
class Api {
 public:
  Api(node::Node& node, web::Overview& overview) : node_(node), overview_(overview) {}

  // See HttpServer::Handler.
  void handle(Incoming request, const Respond& respond);

 private:
  Reply metrics(bool is_of_pools);
  void route(Incoming& request, const Respond& respond);
  bool route_reads(const Call& call, const Respond& respond);
  void look_up(const Call& call, const Respond& respond);
  void read_block(const Call& call, bool wants_bytes, const Respond& respond);
  void post(FairWorkers& workers, const std::string& tenant, const Respond& respond,
            std::function<Reply()> work);
  Reply members();

  node::Node& node_;
  web::Overview& overview_;
  std::mutex mutex_;
  std::pair<std::string, Reply> members_;  // With its view's stamp.
  Workers syncer_{1};
  FairWorkers callers_{16, 4};
  FairWorkers admitters_{8, 2};         // They may wait long for an origin.
  FairWorkers volume_callers_{48, 16};  // Those that commit together share a transaction.
};

}  // namespace headrace::api
