#include "net/listener.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

namespace headrace {
namespace {

TEST(Listener, DoesNotPaceAClientOnLoopback) {
  ListenAddress address = parse_listen_address("the address", "127.0.0.1:0");
  const Socket listener = listen_on(address);
  const Socket client(::socket(AF_INET, SOCK_STREAM, 0));
  if (!client.is_open()) FAIL();
  const sockaddr_in to{
      .sin_family = AF_INET, .sin_port = htons(address.port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  ASSERT_EQ(::connect(client.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to), 0);
  pollfd waiting{.fd = listener.get(), .events = POLLIN};
  ASSERT_EQ(::poll(&waiting, 1, 20'000), 1);

  Peer peer;
  const Socket accepted = accept_from(listener, peer);
  std::array<char, 32> name{};
  socklen_t size = name.size() - 1;
  ASSERT_EQ(::getsockopt(accepted.get(), IPPROTO_TCP, TCP_CONGESTION, name.data(), &size), 0);
  EXPECT_STREQ(name.data(), "reno");
}

}  // namespace
}  // namespace headrace
