#include <arpa/inet.h>

#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "net/http_server.h"

namespace headrace {
namespace {

// Fills in all but the port, and says whether `host` is an address.
bool read_host(const std::string& host, ListenAddress& address) {
  if (host.find('\0') != std::string::npos) return false;
  if (host.starts_with('[') && host.ends_with(']')) {
    address.host = host.substr(1, host.size() - 2);
    in6_addr number{};
    if (::inet_pton(AF_INET6, address.host.c_str(), &number) != 1) return false;
    address.is_loopback = IN6_IS_ADDR_LOOPBACK(&number);
    address.is_wildcard = IN6_IS_ADDR_UNSPECIFIED(&number);
    return true;
  }
  address.host = host.empty() || host == "localhost" ? "127.0.0.1" : host;
  in_addr number{};
  if (::inet_pton(AF_INET, address.host.c_str(), &number) != 1) return false;
  address.is_loopback = ntohl(number.s_addr) >> 24U == IN_LOOPBACKNET;
  address.is_wildcard = number.s_addr == INADDR_ANY;
  return true;
}

}  // namespace

ListenAddress parse_listen_address(std::string_view what, const std::string& text) {
  const size_t colon = text.rfind(':');
  const std::string host = colon == std::string::npos ? "" : lower_case(text.substr(0, colon));
  const std::string_view port = std::string_view(text).substr(colon + 1);
  ListenAddress address;
  const auto [end, problem] = std::from_chars(port.begin(), port.end(), address.port);
  if (problem != std::errc() || end != port.end() || !read_host(host, address)) {
    throw Error(Code::kUsage,
                "{} must be a port, or an IP address and a port such as 127.0.0.1:9400, not {}",
                what, quote(text));
  }
  return address;
}

std::string ListenAddress::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace headrace
