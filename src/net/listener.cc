#include "net/listener.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace headrace {
namespace {

constexpr int kBacklog = 65535;  // The kernel lowers it to somaxconn.
constexpr std::array<uint8_t, 12> kMapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

bool is_v4(const Peer& peer) {
  return std::equal(kMapped.begin(), kMapped.end(), peer.address.begin());
}

// Loopback has no queue to protect, and where BBR is the default its pacing halves the rate there.
// Any user may choose Reno.
void stop_pacing(const Socket& socket) {
  constexpr std::string_view kReno = "reno";
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, kReno.data(), kReno.size());
}

}  // namespace

bool Peer::is_loopback() const {
  return is_v4(*this) ? address[kMapped.size()] == IN_LOOPBACKNET
                      : std::ranges::equal(address, in6addr_loopback.s6_addr);
}

std::string Peer::text() const {
  std::array<char, INET6_ADDRSTRLEN> shown{};
  const size_t skipped = is_v4(*this) ? kMapped.size() : 0;
  ::inet_ntop(skipped > 0 ? AF_INET : AF_INET6, address.data() + skipped, shown.data(),
              shown.size());
  return shown.data();
}

Socket listen_on(ListenAddress& address) {
  const bool is_v6 = address.host.find(':') != std::string::npos;
  SocketAddress local{};
  socklen_t size = is_v6 ? sizeof local.v6 : sizeof local.v4;
  if (is_v6) {
    local.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(address.port)};
    ::inet_pton(AF_INET6, address.host.c_str(), &local.v6.sin6_addr);
  } else {
    local.v4 = {.sin_family = AF_INET, .sin_port = htons(address.port)};
    ::inet_pton(AF_INET, address.host.c_str(), &local.v4.sin_addr);
  }
  Socket socket(::socket(local.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (socket.is_open()) {
    socket.set(SOL_SOCKET, SO_REUSEADDR, 1);
    // Its connections inherit these, and so find a host that has died in about four minutes.
    socket.set(SOL_SOCKET, SO_KEEPALIVE, 1);
    socket.set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
    socket.set(IPPROTO_TCP, TCP_KEEPINTVL, 20);
    if (is_v6) socket.set(IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (::bind(socket.get(), &local.any, size) == 0 && ::listen(socket.get(), kBacklog) == 0 &&
        ::getsockname(socket.get(), &local.any, &size) == 0) {
      address.port = ntohs(is_v6 ? local.v6.sin6_port : local.v4.sin_port);
      return socket;
    }
  }
  const int number = errno;
  throw Error(Code::kIo, "cannot listen on {}:{}: {}",
              is_v6 ? "[" + address.host + "]" : address.host, address.port,
              std::generic_category().message(number))
      .with_hint(number == EADDRINUSE ? "choose another port; 0 takes a free one" : "");
}

Socket accept_from(const Socket& listener, Peer& peer) {
  SocketAddress from{};
  socklen_t size = sizeof from.v6;
  Socket socket(::accept4(listener.get(), &from.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (from.any.sa_family == AF_INET) {
    std::ranges::copy(kMapped, peer.address.begin());
    std::memcpy(peer.address.data() + kMapped.size(), &from.v4.sin_addr, sizeof from.v4.sin_addr);
    peer.port = ntohs(from.v4.sin_port);
  } else {
    std::ranges::copy(from.v6.sin6_addr.s6_addr, peer.address.begin());
    peer.port = ntohs(from.v6.sin6_port);
  }
  if (socket.is_open() && peer.is_loopback()) stop_pacing(socket);
  return socket;
}

}  // namespace headrace
