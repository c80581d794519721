// The catalog's volumes over NFS version 3, with MOUNT on the same port. docs/gateway-nfs.md is the
// reference.
#pragma once

#include "frontend/gateway/gateway.h"

namespace headrace::nfs {

// Belongs to one thread. Stop it, then stop the gateway, and only then drop it.
class Server {
 public:
  // Binds the address in the gateway's options. Throws kUsage or kIo.
  Server(gateway::Gateway& gateway, size_t most_connections);
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  const ListenAddress& address() const;  // With the port that it got.

  void start();
  // Closes all connections. Their clients will send again what has not been answered.
  void stop();

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace headrace::nfs
