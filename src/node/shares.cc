#include "node/shares.h"

#include <cmath>

namespace headrace::node {
namespace {

constexpr double kMemorySeconds = 2;
constexpr double kLeastRate = 100e3;
// Others are left room for this many times what they have, so they reach their share in a step.
constexpr double kHeadroom = 6;
// Each second: the estimate of a path falls while it has a queue, and is probed while it has none.
constexpr double kFall = 0.95;
constexpr double kRise = 1.03;
// Nobody is paced on a path that has had no queue for so long.
constexpr Duration kContended = std::chrono::seconds(10);

struct Use {
  double rate = 0;
  double nodes = 0;
};

struct Path {
  std::map<std::string, Use> uses;  // By tenant.
  unsigned nodes = 0;
  unsigned nodes_with_queue = 0;
};

std::map<std::string, Path> paths_of(const Snapshot& known) {
  std::map<std::string, Path> paths;
  for (const auto& [id, traffic] : known.traffic) {
    for (const auto& [name, rates] : traffic.rates) {
      Path& path = paths[name];
      ++path.nodes;
      if (traffic.has_queue) ++path.nodes_with_queue;
      for (const auto& [tenant, rate] : rates) {
        if (!known.tenants.contains(tenant)) continue;
        Use& use = path.uses[tenant];
        use = {use.rate + rate, use.nodes + 1};
      }
    }
  }
  std::erase_if(paths, [](const auto& entry) { return entry.second.uses.empty(); });
  return paths;
}

}  // namespace

void Shares::decay() {
  const double kept =
      std::exp(-seconds_of(since(std::exchange(decayed_at_, Clock::now()))) / kMemorySeconds);
  for (auto& entry : rates_) entry.second *= kept;
}

void Shares::note(const std::string& path, const std::string& tenant, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  decay();
  rates_[{path, tenant}] += static_cast<double>(bytes) / kMemorySeconds;
}

Traffic Shares::report(bool has_queue) {
  const std::lock_guard lock(mutex_);
  decay();
  std::erase_if(rates_, [](const auto& entry) { return entry.second < 1; });
  Traffic traffic{.has_queue = has_queue};
  for (const auto& [key, rate] : rates_) {
    if (rate >= kLeastRate) traffic.rates[key.first][key.second] = rate;
  }
  return traffic;
}

void Shares::follow(const Snapshot& known) {
  const std::map<std::string, Path> paths = paths_of(known);
  const std::lock_guard lock(mutex_);
  const double seconds =
      std::min(seconds_of(since(std::exchange(followed_at_, Clock::now()))), 5.0);
  std::map<Key, Pace> paces;
  for (const auto& [path, seen] : paths) {
    const auto& uses = seen.uses;
    double total = 0;
    double shares = 0;
    for (const auto& [tenant, use] : uses) {
      total += use.rate;
      shares += known.tenant(tenant)->share;
    }
    const bool has_queue = 2 * seen.nodes_with_queue >= seen.nodes;
    auto& [capacity, contended_until] = estimates_[path];
    if (has_queue) contended_until = followed_at_ + kContended;
    // While all are paced the total says little, but a path that nobody holds back shows itself.
    if (uses.size() == 1 || followed_at_ > contended_until) {
      capacity = std::max(total, capacity * std::pow(kFall, seconds));
      continue;
    }
    capacity =
        std::clamp(capacity * std::pow(has_queue ? kFall : kRise, seconds), total, 8 * total);
    for (const auto& [tenant, use] : uses) {
      const double share = known.tenant(tenant)->share / shares;
      // One that has much less than its share is not what holds anyone up.
      if (use.rate < 0.6 * share * total) continue;
      const double rate = std::max(share * capacity, capacity - (kHeadroom * (total - use.rate)));
      paces[{path, tenant}] = {rate / use.nodes, paces_[{path, tenant}].next};
    }
  }
  paces_ = std::move(paces);
}

Clock::time_point Shares::turn_of(const std::string& path, const std::string& tenant) {
  const std::lock_guard lock(mutex_);
  const auto found = paces_.find({path, tenant});
  return found == paces_.end() ? Clock::time_point() : found->second.next;
}

void Shares::take_turn(const std::string& path, const std::string& tenant, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto found = paces_.find({path, tenant});
  if (found == paces_.end()) return;
  Pace& pace = found->second;
  const Duration time(static_cast<int64_t>(
      1e6 * std::min(static_cast<double>(bytes) / pace.bytes_per_second, 5.0)));
  pace.next = std::max(pace.next, Clock::now() - time) + time;
}

std::string path_to(const cluster::View& view, std::string_view place) {
  const cluster::View::Pool* const pool = view.pool_of(place);
  if (pool == nullptr) return "";
  return pool->origin.zone.empty() ? pool->origin.place : pool->origin.zone;
}

}  // namespace headrace::node
