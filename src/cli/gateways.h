// The servers that `serve` runs beside the node's own.
#pragma once

#include "frontend/gateway/gateway.h"
#include "frontend/nfs/nfs.h"

namespace headrace {

class Gateways {
 public:
  // Binds those that the node's options name.
  explicit Gateways(node::Node& node);
  ~Gateways() { stop(Duration::zero()); }
  Gateways(const Gateways&) = delete;
  Gateways& operator=(const Gateways&) = delete;

  // Returns where each listens, as a URL, by its flag's name.
  std::map<std::string, std::string> start();
  void stop(Duration grace);

 private:
  struct Http {
    std::unique_ptr<HttpServer> server;
    HttpServer::Handler handler;
  };

  void add(const std::string& flag, const std::string& address,
           HttpServer::Handler (*make_handler)(gateway::Gateway&));

  node::Node& node_;
  std::unique_ptr<gateway::Gateway> gateway_;
  std::map<std::string, Http> http_;
  std::unique_ptr<nfs::Server> nfs_;
};

}  // namespace headrace
