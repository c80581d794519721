#include "cluster/caller.h"

#include "base/checksum.h"
#include "base/meter.h"
#include "base/process.h"

namespace headrace::cluster {
namespace {

constexpr Duration kQuiet = std::chrono::seconds(1);
constexpr Duration kProbeSilence = std::chrono::seconds(2);
constexpr Duration kLongestSilence = std::chrono::seconds(120);
constexpr Duration kShortestRest = std::chrono::milliseconds(500);
constexpr Duration kLongestRest = std::chrono::seconds(15);

class NodeIsGone : public std::exception {};

}  // namespace

Caller::Caller(Key key, const std::string& ca_file)
    : key_(std::move(key)), client_({.ca_file = ca_file}) {}

void Caller::note(const std::string& node, bool has_answered) {
  const std::lock_guard lock(mutex_);
  Health& health = health_[node];
  const auto now = Clock::now();
  if (has_answered) {
    health.heard_at = now;
    health.rest = {};
  } else if (health.rest == Duration()) {
    health.rest = kShortestRest;
    health.down_until = now + health.rest;
  }
}

bool Caller::is_down(const Url& node) {
  const std::lock_guard lock(mutex_);
  const auto found = health_.find(node.authority());
  if (found == health_.end() || found->second.rest == Duration()) return false;
  Health& health = found->second;
  if (Clock::now() < health.down_until) return true;
  health.rest = std::min(2 * health.rest, kLongestRest);
  health.down_until = Clock::now() + health.rest;
  return false;
}

bool Caller::is_resting(const Url& node) {
  const std::lock_guard lock(mutex_);
  const auto found = health_.find(node.authority());
  return found != health_.end() && found->second.rest != Duration() &&
         Clock::now() < found->second.down_until;
}

bool Caller::is_alive(const Url& node, Clock::time_point asked_at) {
  if (since(asked_at) < kQuiet) return true;
  const std::string address = node.authority();
  std::unique_lock lock(mutex_);
  Health& health = health_[address];
  if (health.rest != Duration()) return false;
  if (since(health.heard_at) < kQuiet || health.is_being_probed) return true;
  health.is_being_probed = true;
  lock.unlock();
  const Interruptible never([] {});
  const bool has_answered = client_.send(node, {.url = "/healthz"}, kProbeSilence).status != 0;
  note(address, has_answered);
  lock.lock();
  health.is_being_probed = false;
  return has_answered;
}

Response Caller::send(const Url& node, Request request) {
  if (!key_.access.empty())
    request.headers["authorization"] =
        sign(key_, request.method, request.url, request.body, now_ms());
  if (request.method == "POST") request.headers["content-type"] = "application/json";
  Meter::note(Meter::kRequest);
  Response response;
  try {
    const Interruptible while_alive([&, start = Clock::now(), outer = current_interrupt()] {
      if (outer != nullptr) (*outer)();
      if (!is_alive(node, start)) throw NodeIsGone();
    });
    response = client_.send(node, request, kLongestSilence);
  } catch (const NodeIsGone&) {
    response = {.failure = Response::Failure::kBroken,
                .problem = fmt::format("the node {} does not answer", node.origin())};
  }
  note(node.authority(), response.status != 0);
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
  note(node.authority(), false);
  return {.failure = Response::Failure::kBroken,
          .problem = fmt::format("the node {} sends damaged bytes", node.origin())};
}

}  // namespace headrace::cluster
