// Which waiting item a worker takes next: the most urgent of the tenant that has had the least for
// its share, among those within their quotas of CPU. It is told the time.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "node/tenant.h"

namespace headrace::node {

// Not thread-safe.
template <typename Item>
class DecodeQueue {
 public:
  using Time = Clock::time_point;

  struct Taken {
    std::string tenant;
    Item item;
    double seconds = 0;  // As it was estimated.
  };

  explicit DecodeQueue(unsigned workers) : workers_(workers) {}

  // About how long an item of that deadline would wait.
  double wait_of(const Tenant& tenant, Time deadline, Time now) {
    Line& own = line_of(tenant, now);
    double shares = tenant.share;
    for (const auto& [name, line] : lines_)
      shares += name != tenant.name && !line.items.empty() ? line.share : 0;
    double ahead = 0;
    for (auto item = own.items.begin(); item != own.items.upper_bound(deadline); ++item)
      ahead += item->second.seconds;
    return std::max(ahead * shares / tenant.share / workers_,
                    (ahead + own.debt - kBurstSeconds) / own.cores);
  }

  void add(const Tenant& tenant, Time deadline, Item item, double seconds, Time now) {
    Line& line = line_of(tenant, now);
    // Being idle earns nothing.
    if (line.items.empty()) line.served = std::max(line.served, served_);
    line.items.emplace(deadline, Taken{tenant.name, std::move(item), seconds});
  }

  // `charge` must follow.
  std::optional<Taken> take(Time now) {
    Line* best = nullptr;
    for (auto& [name, line] : lines_) {
      line.forgive(now);
      if (!line.items.empty() && line.debt < kBurstSeconds &&
          (best == nullptr || line.served < best->served))
        best = &line;
    }
    if (best == nullptr) return std::nullopt;
    Taken taken = std::move(best->items.extract(best->items.begin()).mapped());
    served_ = best->served;
    best->spend(taken.seconds);
    return taken;
  }

  void charge(const Taken& taken, double seconds) {
    lines_[taken.tenant].spend(seconds - taken.seconds);
  }

  bool empty() const {
    return std::ranges::all_of(lines_, [](const auto& line) { return line.second.items.empty(); });
  }

 private:
  static constexpr double kBurstSeconds = 0.1;

  struct Line {
    std::multimap<Time, Taken> items;
    double share = 1;
    double cores = 1;
    double served = 0;  // Seconds over its share.
    double debt = 0;    // Seconds beyond its quota.
    Time forgiven_at;

    void forgive(Time now) {
      debt = std::max(
          debt - (cores *
                  std::chrono::duration<double>(now - std::exchange(forgiven_at, now)).count()),
          0.0);
    }
    void spend(double seconds) {
      served += seconds / share;
      debt += seconds;
    }
  };

  Line& line_of(const Tenant& tenant, Time now) {
    Line& line = lines_[tenant.name];
    line.forgive(now);
    line.share = tenant.share;
    line.cores = std::clamp(tenant.cpu.value_or(1e6), 1e-6, 1e6);
    return line;
  }

  double workers_;
  std::map<std::string, Line> lines_;
  double served_ = 0;
};

}  // namespace headrace::node
