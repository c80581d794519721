#include "frontend/nfs/nfs.h"

#include <pthread.h>

#include <list>

#include "base/process.h"
#include "base/settings.h"
#include "frontend/nfs/connection.h"

namespace headrace::nfs {
namespace {

constexpr unsigned kMostThreads = 16;
constexpr int kAcceptsPerTurn = 64;
constexpr Duration kAcceptPause = std::chrono::milliseconds(10);
constexpr Duration kSweepInterval = std::chrono::milliseconds(250);
constexpr Duration kWarningInterval = std::chrono::seconds(10);

// One thread, and the connections that were dealt to it.
struct Lane {
  void run() {
    pthread_setname_np(pthread_self(), "headrace-nfs");
    sweep();
    loop->run();
    connections.clear();
  }

  void sweep() {
    loop->after(kSweepInterval, [this] { sweep(); });
    connections.remove_if([](const auto& one) { return one->is_over(); });
  }

  std::shared_ptr<EventLoop> loop = std::make_shared<EventLoop>();
  std::list<std::shared_ptr<Connection>> connections;
  std::thread thread;
};

}  // namespace

// The first lane also accepts.
struct Server::Parts {
  Parts(gateway::Gateway& gateway, size_t most)
      : address(parse_listen_address("--nfs", gateway.options().nfs)),
        commons{{gateway, address}},
        most_connections(most),
        lanes(std::min(available_cores(), kMostThreads)),
        listener(listen_on(address)) {}

  void await_clients() {
    if (watch) watch->when_readable([this] { accept_some(); });
  }

  void accept_some() {
    for (int count = 0; count < kAcceptsPerTurn; ++count) {
      Peer peer;
      Socket socket = accept_from(listener, peer);
      if (socket.is_open()) {
        admit(std::make_shared<Socket>(std::move(socket)), peer);
      } else if (errno == EAGAIN) {
        break;
      } else {
        // The listener stays readable while it cannot accept, so waiting on it would spin.
        lanes.front().loop->after(kAcceptPause, [this] { await_clients(); });
        return;
      }
    }
    await_clients();
  }

  void admit(const std::shared_ptr<Socket>& socket, const Peer& peer) {
    const bool is_known = commons.service.knows(peer);
    if (is_known && commons.connections < most_connections) {
      Lane& lane = lanes[dealt++ % lanes.size()];
      lane.loop->post([this, &lane, socket, peer] {
        lane.connections
            .emplace_back(
                std::make_shared<Connection>(commons, lane.loop, std::move(*socket), peer))
            ->start();
      });
    } else if (!warned_at || since(*warned_at) > kWarningInterval) {
      warned_at = Clock::now();
      warn(fmt::format("NFS: {} is turned away: {}", peer.text(),
                       is_known ? "there are --max-connections" : "no export has its address"));
    }
  }

  ListenAddress address;
  Commons commons;
  size_t most_connections;
  std::vector<Lane> lanes;
  Socket listener;
  std::optional<Watch> watch;
  size_t dealt = 0;
  std::optional<Clock::time_point> warned_at;
};

Server::Server(gateway::Gateway& gateway, size_t most_connections)
    : parts_(std::make_unique<Parts>(gateway, most_connections)) {}

Server::~Server() { stop(); }

const ListenAddress& Server::address() const { return parts_->address; }

void Server::start() {
  parts_->watch.emplace(*parts_->lanes.front().loop, parts_->listener.get());
  parts_->await_clients();
  for (Lane& lane : parts_->lanes) lane.thread = std::thread(&Lane::run, &lane);
}

void Server::stop() {
  for (const Lane& lane : parts_->lanes) lane.loop->quit();
  for (Lane& lane : parts_->lanes) {
    if (lane.thread.joinable()) lane.thread.join();
  }
  parts_->watch.reset();
  parts_->listener = Socket();
  for (const Lane& lane : parts_->lanes) lane.loop->close();
}

}  // namespace headrace::nfs
