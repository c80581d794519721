#include "frontend/web/pool_watch.h"

#include <nlohmann/json.hpp>

#include "base/background.h"
#include "base/exit_gate.h"
#include "volume/pools/health.h"

namespace headrace::web {
namespace {

constexpr size_t kMostPools = 50;
constexpr size_t kMostDownMembers = 5;  // Of each pool.
constexpr Duration kShortestRest = std::chrono::seconds(5);
constexpr int kRestPerWork = 10;
constexpr Duration kAttention = std::chrono::minutes(2);

Json describe(const volume::Health& health, size_t index) {
  const volume::PoolSpec& spec = health.situation.layout->pools[index];
  Json down = Json::array();
  size_t up = 0;
  for (const volume::MemberSpec& member : spec.members) {
    const auto& failures = health.situation.presence.failures;
    up += health.situation.is_up(member.id) ? 1 : 0;
    if (const auto failure = failures.find(member.id);
        failure != failures.end() && down.size() < kMostDownMembers) {
      down.push_back({{"place", member.place}, {"problem", failure->second.what()}});
    }
  }
  Json pool = summary_of(health, index);
  pool.update({{"members", spec.members.size()}, {"members_up", up}, {"down", std::move(down)}});
  return pool;
}

// One row stands for a volume that cannot be examined.
std::vector<Json> pools_of(const volume::Catalog& catalog, const volume::Description& volume,
                           const Opener& opener) {
  std::vector<Json> pools;
  try {
    const volume::Health health =
        health_of(volume::Members(catalog.tables_of(volume), volume, opener));
    for (size_t index = 0; index < health.pools.size(); ++index)
      pools.push_back(describe(health, index));
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled) throw;
    pools.push_back({{"health", "unknown"}, {"problem", error.what()}});
  }
  for (Json& pool : pools) pool["volume"] = volume.name;
  return pools;
}

// The lower, the worse. 3 is no trouble.
int rank_of(const Json& pool) {
  const std::string health = pool["health"];
  if (health == "failed") return 0;
  if (health == "degraded" || health == "unknown") return 1;
  return pool["down"].empty() ? 3 : 2;
}

Json examine(const volume::Catalog& catalog, const Opener& opener) {
  std::multimap<int, Json> worst;
  size_t total = 0;
  size_t troubled = 0;
  for (const volume::Description& volume : catalog.list()) {
    if (!volume.is_ready) continue;
    for (Json& pool : pools_of(catalog, volume, opener)) {
      const int rank = rank_of(pool);
      ++total;
      troubled += rank < 3 ? 1 : 0;
      worst.emplace(rank, std::move(pool));
      if (worst.size() > kMostPools) worst.erase(std::prev(worst.end()));
    }
  }
  Json rows = Json::array();
  for (auto& [rank, pool] : worst) rows.push_back(std::move(pool));
  return {{"total", total}, {"troubled", troubled}, {"rows", std::move(rows)}};
}

}  // namespace

PoolWatch::PoolWatch(std::string catalog, Opener opener)
    : catalog_(std::move(catalog)),
      opener_(std::move(opener)),
      ticker_([this] { return tick(); }) {}

Json PoolWatch::look() {
  const std::lock_guard lock(mutex_);
  looked_at_ = Clock::now();
  ticker_.wake();
  if (!finding_) return nullptr;
  Json finding = *finding_;
  finding["age_seconds"] = seconds_of(since(found_at_));
  return finding;
}

bool PoolWatch::is_watched() {
  const std::lock_guard lock(mutex_);
  return looked_at_ && since(*looked_at_) < kAttention;
}

Duration PoolWatch::tick() {
  constexpr Duration kUntilWoken = std::chrono::hours(1);
  const Clock::time_point start = Clock::now();
  if (start < due_ || !is_watched()) return kUntilWoken;
  Json finding;
  try {
    const ExitGate gate;
    run_in_background();
    const Interruptible while_watched([this, outer = current_interrupt()] {
      if (outer != nullptr) (*outer)();
      if (!is_watched()) throw Error(Code::kCancelled, "nobody looks at the pools any more");
    });
    finding = examine(volume::Catalog(catalog_), opener_);
  } catch (const std::exception& problem) {
    const auto* const known = dynamic_cast<const Error*>(&problem);
    if (known != nullptr && known->code() == Code::kCancelled) return kUntilWoken;
    finding = {{"problem", problem.what()}};
  }
  due_ = Clock::now() + std::max(kShortestRest, kRestPerWork * since(start));
  const std::lock_guard lock(mutex_);
  finding_ = std::make_shared<const Json>(std::move(finding));
  found_at_ = start;
  return kUntilWoken;
}

}  // namespace headrace::web
