#include "net/server_lane.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>

#include "net/server_connection.h"

namespace headrace {
namespace {

constexpr size_t kScratchBytes = 128 * kKiB;

// Deadlines are plain numbers that a sweep compares, so a request touches no timer.
Duration sweep_interval(const ServerOptions& options) {
  return std::clamp<Duration>(std::min({options.idle, options.arrival, options.stall}) / 8,
                              std::chrono::milliseconds(2), std::chrono::milliseconds(500));
}

// sendfile has no MSG_NOSIGNAL.
void block_sigpipe() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

Seat take_seat(std::atomic<uint64_t>& count, uint64_t most) {
  for (uint64_t taken = count; taken < most;) {
    if (count.compare_exchange_weak(taken, taken + 1)) return Seat(&count);
  }
  return nullptr;
}

ServerLane::ServerLane(ServerState& server) : server_(server), scratch_(kScratchBytes) {}

void ServerLane::run() {
  block_sigpipe();
  pthread_setname_np(pthread_self(), "headrace-http");
  sweep();
  loop_->run();
  while (!idle_.empty()) idle_.front()->close();
  while (!busy_.empty()) busy_.front()->close();
}

void ServerLane::adopt(Accepted accepted) {
  if (server_.is_stopping) return;
  const auto connection = std::make_shared<ServerConnection>(*this, std::move(accepted));
  connection->start(busy_.insert(busy_.end(), connection));
}

Seat ServerLane::evict() {
  while (!idle_.empty()) {
    if (Seat seat = idle_.front()->make_way()) return seat;
  }
  return nullptr;
}

void ServerLane::mark_idle(Place place) {
  idle_.splice(idle_.end(), busy_, place);
  publish_idle_since();
}

void ServerLane::mark_busy(Place place) {
  busy_.splice(busy_.end(), idle_, place);
  publish_idle_since();
}

void ServerLane::publish_idle_since() {
  idle_since_.store(idle_.empty() ? Clock::time_point::max() : idle_.front()->waiting_since(),
                    std::memory_order_relaxed);
}

void ServerLane::sweep() {
  loop_->after(sweep_interval(server_.options), [this] { sweep(); });
  const Clock::time_point now = Clock::now();
  std::vector<std::shared_ptr<ServerConnection>> late;
  for (const auto* connections : {&idle_, &busy_}) {
    for (const auto& connection : *connections) {
      if (connection->is_late(now)) late.push_back(connection);
    }
  }
  for (const auto& connection : late) connection->expire();
}

}  // namespace headrace
