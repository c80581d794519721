// A socket that takes connections, and the addresses that they come from.
#pragma once

#include <array>

#include "net/http_server.h"
#include "net/socket.h"

namespace headrace {

struct Peer {
  std::array<uint8_t, 16> address{};  // One of IPv4 is mapped into IPv6.
  uint16_t port = 0;

  bool is_loopback() const;
  // Without the port.
  std::string text() const;
};

// Fills in the port that it got. Throws kIo.
Socket listen_on(ListenAddress& address);

// Neither it nor the result blocks. If that is not open, errno says why.
Socket accept_from(const Socket& listener, Peer& peer);

}  // namespace headrace
