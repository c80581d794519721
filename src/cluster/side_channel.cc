#include "cluster/side_channel.h"

#include "base/process.h"
#include "base/settings.h"
#include "net/rdma/fabric.h"

namespace headrace::cluster {
namespace {

constexpr Duration kRest = std::chrono::minutes(1);

struct Peer {
  bool has_agreed = false;
  Clock::time_point pull_from;
  Clock::time_point expose_from;
};

struct Peers {
  std::mutex mutex;
  std::map<std::string, Peer> by_address;
};

// A forked child has no fabric, and so never comes here.
Peers& peers_of_process() {
  static auto* const peers = new Peers;
  return *peers;
}

template <typename Use>
auto with_peer(const Url& node, const Use& use) {
  Peers& peers = peers_of_process();
  const std::lock_guard lock(peers.mutex);
  return use(peers.by_address[node.authority()]);
}

void rest(const Url& node, Clock::time_point Peer::* way, std::string_view why) {
  const auto now = Clock::now();
  if (with_peer(node, [&](Peer& peer) { return std::exchange(peer.*way, now + kRest) <= now; }))
    warn(fmt::format("RDMA with {} gives way to TCP for a minute: {}", node.origin(), why));
}

// False if `work` has failed by the fabric's fault.
bool attempt(const Url& node, Clock::time_point Peer::* way, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled) throw;
    check_interrupt();  // The caller's own time limit may be what it was.
    rest(node, way, error.what());
    return false;
  }
}

// None if the node has not taken the body.
std::optional<Response> send_exposed(rdma::Fabric& fabric, const Url& node, const Key& key,
                                     Request request,
                                     const std::function<Response(const Request&)>& send) {
  const std::string_view body = std::exchange(request.body, {});
  std::unique_ptr<rdma::Exposure> exposure;
  attempt(node, &Peer::expose_from, [&] {
    exposure = fabric.expose(node.authority(), body.size(),
                             [body](std::span<char> into) { body.copy(into.data(), into.size()); });
  });
  if (!exposure) return std::nullopt;
  const std::string window = exposure->window().text();
  request.headers.emplace(kWindowHeader, window);
  if (!key.access.empty())
    request.headers.emplace(kTicketHeader, sign(key, "WINDOW", window, "", now_ms()));
  Response response = send(request);
  if (response.status != 0 && response.status != kUnreadStatus) exposure->acknowledge();
  if (response.status != kUnreadStatus && response.status != kBusyStatus) return response;
  if (response.status != kBusyStatus) rest(node, &Peer::expose_from, error_of(response).what());
  return std::nullopt;
}

void pull_body(rdma::Fabric& fabric, const Request& request, Response& response) {
  const auto window = rdma::Window::parse(response.header(kWindowHeader));
  if (!window || (!request.into.empty() && window->bytes > request.into.size()))
    throw Error(Code::kIo, "its window is not understood");
  if (request.into.empty()) {
    response.body.resize(window->bytes);
    fabric.pull(*window, response.body);
  } else {
    fabric.pull(*window, request.into.first(window->bytes));
    response.received = window->bytes;
  }
}

}  // namespace

Response send_with_side_channel(const Url& node, const Key& key, const Request& request,
                                const std::function<Response(const Request&)>& send) {
  rdma::Fabric* fabric = node.scheme == "http" ? rdma::Fabric::of_process() : nullptr;
  if (fabric == nullptr) return send(request);
  const Peer known = with_peer(node, [](const Peer& peer) { return peer; });
  if (Clock::now() < known.pull_from) return send(request);
  Request offer = request;
  offer.headers.emplace(kRdmaHeader, fabric->provider());
  std::optional<Response> exposed;
  if (known.has_agreed && Clock::now() >= known.expose_from &&
      request.body.size() >= rdma::kLeastBytes) {
    exposed = send_exposed(*fabric, node, key, offer, send);
  }
  Response response = exposed ? std::move(*exposed) : send(offer);
  const bool has_agreed = response.header(kRdmaHeader) == fabric->provider();
  if (has_agreed != known.has_agreed)
    with_peer(node, [has_agreed](Peer& peer) { peer.has_agreed = has_agreed; });
  if (!response.headers.contains(kWindowHeader)) return response;
  // Only the answer to a GET has one, so asking again is harmless.
  if (!attempt(node, &Peer::pull_from, [&] { pull_body(*fabric, request, response); }))
    return send(request);
  send({.method = "DELETE",
        .url =
            fmt::format("{}/{}", kTransfersRoute, percent_encode(response.header(kTicketHeader)))});
  return response;
}

}  // namespace headrace::cluster
