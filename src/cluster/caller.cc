#include "cluster/caller.h"

#include <algorithm>
#include <map>

#include "base/checksum.h"
#include "base/meter.h"
#include "base/process.h"
#include "cluster/side_channel.h"

namespace headrace::cluster {
namespace {

constexpr Duration kQuiet = std::chrono::seconds(1);
constexpr Duration kProbeSilence = std::chrono::seconds(2);
constexpr Duration kLongestSilence = std::chrono::seconds(120);
constexpr Duration kShortestRest = std::chrono::milliseconds(500);
constexpr Duration kLongestRest = std::chrono::seconds(20);

class NodeIsGone : public std::exception {};

struct Health {
  Clock::time_point heard_at;
  Clock::time_point failed_at;
  Clock::time_point down_until;
  Duration rest{};  // Zero while it answers.
  Clock::time_point probed_until;
};

struct Table {
  uint64_t generation = fork_generation();
  std::mutex mutex;
  std::map<std::string, Health> nodes;
};

// A forked child starts afresh, since the lock may be held.
Table& table_of_process() {
  static std::atomic<Table*> current{nullptr};
  Table* table = current;
  if (table != nullptr && table->generation == fork_generation()) return *table;
  auto fresh = std::make_unique<Table>();
  return current.compare_exchange_strong(table, fresh.get()) ? *fresh.release() : *table;
}

template <typename Use>
auto with_health(const Url& node, const Use& use) {
  Table& table = table_of_process();
  const std::string address = node.authority();
  const std::lock_guard lock(table.mutex);
  return use(table.nodes[address]);
}

// One that took long to fail rests for longer.
void note(const Url& node, bool has_answered, Duration waited) {
  with_health(node, [&, now = Clock::now()](Health& health) {
    (has_answered ? health.heard_at : health.failed_at) = now;
    health.rest = has_answered ? Duration() : std::clamp(8 * waited, kShortestRest, kLongestRest);
    health.down_until = now + health.rest;
  });
}

}  // namespace

Caller::Caller(Key key, const std::string& ca_file)
    : key_(std::move(key)), client_({.ca_file = ca_file}) {}

bool Caller::is_down(const Url& node) {
  return with_health(node, [](Health& health) {
    if (health.rest == Duration()) return false;
    if (Clock::now() < health.down_until) return true;
    health.down_until = Clock::now() + health.rest;
    return false;
  });
}

bool Caller::is_resting(const Url& node) {
  return with_health(node, [](const Health& health) { return Clock::now() < health.down_until; });
}

bool Caller::is_silent(const Url& node) {
  return with_health(node, [](const Health& health) {
    return health.rest == kLongestRest && Clock::now() < health.down_until;
  });
}

bool Caller::is_alive(const Url& node, Clock::time_point asked_at) {
  if (since(asked_at) < kQuiet) return true;
  const std::optional<bool> known = with_health(node, [&](Health& health) -> std::optional<bool> {
    if (health.failed_at > std::max(asked_at, health.heard_at)) return false;
    if (since(health.heard_at) < kQuiet || Clock::now() < health.probed_until) return true;
    health.probed_until = Clock::now() + (2 * kProbeSilence);
    return std::nullopt;
  });
  if (known) return *known;
  const bool has_answered = client_.send(node, {.url = "/healthz"}, kProbeSilence).status != 0;
  note(node, has_answered, since(asked_at));
  with_health(node, [](Health& health) { health.probed_until = {}; });
  return has_answered;
}

Response Caller::send(const Url& node, Request request) {
  if (!key_.access.empty())
    request.headers["authorization"] =
        sign(key_, request.method, request.url, request.body, now_ms());
  if (request.method == "POST") request.headers["content-type"] = "application/json";
  Meter::note(Meter::kRequest);
  Response response;
  const auto start = Clock::now();
  try {
    const Interruptible while_alive([&, outer = current_interrupt()] {
      const Interruptible as_before([outer] {
        if (outer != nullptr) (*outer)();
      });
      check_interrupt();
      if (!is_alive(node, start)) throw NodeIsGone();
    });
    response = send_with_side_channel(node, key_, request, [&](const Request& one) {
      return client_.send(node, one, kLongestSilence);
    });
  } catch (const NodeIsGone&) {
    response = {.failure = Response::Failure::kBroken,
                .problem = fmt::format("the node {} does not answer", node.origin())};
  }
  // A wrong certificate or scheme is this caller's trouble.
  if (response.failure != Response::Failure::kRefused)
    note(node, response.status != 0, std::min(since(start), kQuiet + kProbeSilence));
  return response;
}

Response Caller::read(const Url& node, const BlockRequest& block, std::span<char> into) {
  BlockRequest asked = block;
  for (int attempt = 0; attempt < 2; ++attempt, asked.rechecks = true) {
    Response response = send(node, {.url = target_of(asked), .into = into});
    if (!response.ok() || (response.received == into.size() &&
                           response.header(kCrcHeader) ==
                               fmt::format("{:08x}", crc32c({into.data(), into.size()})))) {
      return response;
    }
    Meter::note(Meter::kRetry);
  }
  note(node, false, kQuiet);
  return {.failure = Response::Failure::kBroken,
          .problem = fmt::format("the node {} sends damaged bytes", node.origin())};
}

}  // namespace headrace::cluster
