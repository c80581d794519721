#include "store/webhdfs/data_nodes.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <array>

#include "net/retry.h"

namespace headrace::webhdfs {
namespace {

constexpr Duration kAvoidedFor = std::chrono::minutes(1);
constexpr size_t kMostAvoided = 32;  // They go in a URL.

// A redirect has a host's name and its HTTP port, but a name node looks an excluded node up by its
// IP address, and by its data port if a port is given.
std::string address_of(const std::string& host) {
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0) return host;
  std::array<char, INET_ADDRSTRLEN> text{};
  ::getnameinfo(found->ai_addr, found->ai_addrlen, text.data(), text.size(), nullptr, 0,
                NI_NUMERICHOST);
  ::freeaddrinfo(found);
  return text.data();
}

}  // namespace

Response DataNodes::send(const Request& request) {
  Response response = http_.send(request);
  if (!is_transient(response)) return response;
  const std::string host = parse_url(request.url).value_or(Url()).host;
  if (host.starts_with('[')) return response;  // Its colons would be taken for a port's.
  const std::string address = address_of(host);
  const std::lock_guard lock(mutex_);
  if (failed_at_.size() < kMostAvoided) failed_at_[address] = Clock::now();
  return response;
}

std::string DataNodes::exclusion() {
  const std::lock_guard lock(mutex_);
  std::erase_if(failed_at_, [](const auto& node) { return since(node.second) > kAvoidedFor; });
  std::string parameter;
  for (const auto& [address, time] : failed_at_) {
    parameter += (parameter.empty() ? "&excludedatanodes=" : ",") + percent_encode(address);
  }
  return parameter;
}

void DataNodes::forgive() {
  const std::lock_guard lock(mutex_);
  failed_at_.clear();
}

}  // namespace headrace::webhdfs
