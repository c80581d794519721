#include "net/http_server.h"

#include <algorithm>
#include <cerrno>
#include <thread>

#include "base/error.h"
#include "base/process.h"
#include "net/listener.h"
#include "net/server_lane.h"

namespace headrace {
namespace {

constexpr unsigned kMostDefaultThreads = 16;
constexpr int kAcceptsPerTurn = 64;
// Past this, a client that finds the server full is not even told so.
constexpr uint64_t kMostTurnedAway = 256;
constexpr Duration kAcceptPause = std::chrono::milliseconds(10);

}  // namespace

// The first lane also accepts.
struct HttpServer::Parts {
  void await_clients() {
    if (watch) watch->when_readable([this] { accept_some(); });
  }

  void accept_some() {
    for (int count = 0; count < kAcceptsPerTurn && watch; ++count) {
      Peer peer;
      Socket socket = accept_from(listener, peer);
      if (socket.is_open()) {
        const auto accepted =
            std::make_shared<Accepted>(Accepted{std::move(socket), peer.is_loopback()});
        ServerLane& lane = *lanes[dealt++ % lanes.size()];
        lane.loop()->post([this, &lane, accepted] { admit(lane, accepted, false); });
      } else if (errno == EAGAIN || count > 0) {
        break;  // Only the first failure shows that a client waits.
      } else if (errno != ECONNABORTED && errno != EINTR) {
        rest(errno == EMFILE);
        return;
      }
    }
    await_clients();
  }

  // The listener stays readable while it cannot accept, so waiting on it would spin.
  void rest(bool lacks_descriptors) {
    if (ServerLane* const idlest = lacks_descriptors ? idlest_lane() : nullptr) {
      idlest->loop()->post([idlest] { idlest->evict(); });
    }
    lanes.front()->loop()->after(kAcceptPause, [this] { await_clients(); });
  }

  // On the thread of `lane`.
  void admit(ServerLane& lane, const std::shared_ptr<Accepted>& accepted, bool may_evict) {
    Seat& seat = accepted->seat;
    seat = take_seat(state.connections, state.options.most_connections);
    if (!seat && may_evict) seat = lane.evict();
    if (ServerLane* const idlest = seat ? nullptr : idlest_lane()) {
      idlest->loop()->post([this, idlest, accepted] { admit(*idlest, accepted, true); });
      return;
    }
    if (!seat) seat = take_seat(state.turned_away, kMostTurnedAway);
    if (seat) {
      lane.adopt(std::move(*accepted));
    } else {
      ++state.refused;
    }
  }

  // Null if no connection is idle.
  ServerLane* idlest_lane() const {
    ServerLane* idlest = nullptr;
    Clock::time_point earliest = Clock::time_point::max();
    for (const auto& lane : lanes) {
      if (const Clock::time_point at = lane->idle_since(); at < earliest) {
        earliest = at;
        idlest = lane.get();
      }
    }
    return idlest;
  }

  void stop_listening() {
    watch.reset();
    listener = Socket();
  }

  ServerState state;
  ListenAddress address;
  std::vector<std::unique_ptr<ServerLane>> lanes;
  Socket listener;
  std::optional<Watch> watch;
  size_t dealt = 0;
  std::mutex starting_or_stopping;
  std::vector<std::thread> threads;
};

HttpServer::HttpServer(const ServerOptions& options) : parts_(std::make_unique<Parts>()) {
  ServerState& state = parts_->state;
  state.options = options;
  state.budget = std::make_shared<BodyBudget>(options.all_bodies_bytes);
  state.leaf_budget = std::make_shared<BodyBudget>(options.all_bodies_bytes);
  parts_->address = parse_listen_address("the address to listen on", options.listen);
  if (!options.certificate_file.empty() || !options.key_file.empty()) {
    state.tls = TlsContext::for_server(options.certificate_file, options.key_file);
  }
  const unsigned threads =
      options.threads > 0 ? options.threads : std::min(available_cores(), kMostDefaultThreads);
  while (parts_->lanes.size() < threads) {
    parts_->lanes.push_back(std::make_unique<ServerLane>(state));
  }
  parts_->listener = listen_on(parts_->address);
}

HttpServer::~HttpServer() { stop(Duration::zero()); }

const ListenAddress& HttpServer::address() const { return parts_->address; }

HttpServer::Counters HttpServer::counters() const {
  const ServerState& state = parts_->state;
  return {.connections = state.connections, .requests = state.requests, .refused = state.refused};
}

void HttpServer::start(Handler handler) {
  const std::lock_guard lock(parts_->starting_or_stopping);
  if (!parts_->threads.empty() || parts_->state.is_stopping) {
    throw Error(Code::kUsage, "a server starts only once");
  }
  parts_->state.handler = std::move(handler);
  try {
    parts_->watch.emplace(*parts_->lanes.front()->loop(), parts_->listener.get());
    parts_->await_clients();
    for (const auto& lane : parts_->lanes) {
      parts_->threads.emplace_back(&ServerLane::run, lane.get());
    }
  } catch (const std::runtime_error& error) {
    throw Error(Code::kIo, "cannot start the server: {}", error.what());
  }
}

void HttpServer::stop(Duration grace) {
  const std::lock_guard lock(parts_->starting_or_stopping);
  ServerState& state = parts_->state;
  if (state.is_stopping.exchange(true)) return;
  const Clock::time_point start = Clock::now();
  parts_->lanes.front()->loop()->post([this] { parts_->stop_listening(); });
  for (const auto& lane : parts_->lanes) {
    lane->loop()->post([&lane] {
      while (lane->evict()) {
      }
    });
  }
  while (state.connections > 0 && since(start) < grace) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  for (const auto& lane : parts_->lanes) lane->loop()->quit();
  for (std::thread& thread : parts_->threads) thread.join();
  parts_->stop_listening();
  for (const auto& lane : parts_->lanes) lane->loop()->close();
}

}  // namespace headrace
