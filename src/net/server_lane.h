// One of a server's threads, and the connections that were dealt to it.
#pragma once

#include <atomic>
#include <list>

#include "base/buffer_pool.h"
#include "net/body_budget.h"
#include "net/event_loop.h"
#include "net/http_server.h"
#include "net/tls.h"

namespace headrace {

class ServerConnection;

// What the lanes of a server share.
struct ServerState {
  ServerOptions options;
  std::optional<TlsContext> tls;
  HttpServer::Handler handler;
  std::shared_ptr<BodyBudget> budget;
  std::shared_ptr<BodyBudget> leaf_budget;  // See net/leaf_request.h.
  BufferPool buffers{8 * kMiB};             // For bodies that stream.
  std::atomic<bool> is_stopping{false};
  std::atomic<uint64_t> connections{0};
  std::atomic<uint64_t> turned_away{0};  // Open only to be told 503.
  std::atomic<uint64_t> requests{0};
  std::atomic<uint64_t> refused{0};
};

// A place in one of the state's counts, given back when it is dropped.
struct Vacate {
  void operator()(std::atomic<uint64_t>* count) const { --*count; }
};
using Seat = std::unique_ptr<std::atomic<uint64_t>, Vacate>;

// Null if `most` are taken.
Seat take_seat(std::atomic<uint64_t>& count, uint64_t most);

struct Accepted {
  Socket socket;
  bool is_from_loopback = false;
  Seat seat;
};

// Only its loop's thread may call it, except where a function says otherwise.
class ServerLane {
 public:
  using Place = std::list<std::shared_ptr<ServerConnection>>::iterator;

  explicit ServerLane(ServerState& server);

  // Until the loop quits. Then it closes its connections.
  void run();
  void adopt(Accepted accepted);
  // Closes the connection that has been idle for longest, and returns its seat. Null if none is.
  Seat evict();

  // Any thread may call these. The time is the latest possible if no connection is idle.
  Clock::time_point idle_since() const { return idle_since_.load(std::memory_order_relaxed); }
  const std::shared_ptr<EventLoop>& loop() const { return loop_; }

  // For its connections.
  ServerState& server() const { return server_; }
  std::span<char> scratch() { return scratch_; }
  void mark_idle(Place place);
  void mark_busy(Place place);
  // Of a busy one.
  void remove(Place place) { busy_.erase(place); }

 private:
  void sweep();
  void publish_idle_since();

  ServerState& server_;
  std::shared_ptr<EventLoop> loop_ = std::make_shared<EventLoop>();
  std::vector<char> scratch_;
  std::list<std::shared_ptr<ServerConnection>> idle_;  // The oldest first.
  std::list<std::shared_ptr<ServerConnection>> busy_;
  std::atomic<Clock::time_point> idle_since_{Clock::time_point::max()};
};

}  // namespace headrace
