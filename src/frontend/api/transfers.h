// A node's side of RDMA. It stands in front of the API, which sees only ordinary bodies.
#pragma once

#include "net/rdma/fabric.h"
#include "node/node.h"

namespace headrace::api {

// Thread-safe.
class Transfers {
 public:
  // Empty if the node has no RDMA: it has no fabric, or it has TLS, which RDMA would bypass.
  static std::string provider_of(const node::Options& options);

  Transfers(node::Node& node, HttpServer::Handler api);

  void handle(Incoming request, const Respond& respond);

 private:
  struct Sent;
  struct Shared;

  // Throws kDenied.
  node::Asker asker_of(const Incoming& request) const;
  void answer_own(const Incoming& request, const Respond& respond);
  void receive(Incoming request, const Respond& respond);

  node::Node& node_;
  HttpServer::Handler api_;
  rdma::Fabric* fabric_;
  // Answers may come after this has gone.
  std::shared_ptr<Shared> shared_;
  std::optional<Ticker> expiry_;
  Workers receivers_{8};
};

}  // namespace headrace::api
