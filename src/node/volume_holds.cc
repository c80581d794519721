#include "node/volume_holds.h"

#include "base/exit_gate.h"
#include "base/random.h"
#include "cluster/prefix.h"
#include "node/accounts.h"
#include "plan/run.h"
#include "store/links.h"
#include "volume/pools/holds.h"
#include "volume/pools/layout.h"

namespace headrace::node {
namespace {

constexpr Duration kTick = std::chrono::milliseconds(500);
// A volume may have gained a pool meanwhile.
constexpr Duration kBetweenLooks = std::chrono::minutes(1);
// So that a renewed lease seldom costs a write.
constexpr int64_t kSlackMs = 600'000;
constexpr std::string_view kHolder = "intent ";

std::vector<std::string> places_of(const IntentRecord& record) {
  std::vector<std::string> places;
  if (record.intent->kind == Intent::Kind::kPlan) {
    const State state = decode_state(record.intent->state, "the plan's state");
    for (const auto& [name, share] : state.run.edits.back().curriculum.sources)
      places.push_back(cluster::without_links(state.run.sources.at(name).place));
  } else if (record.files) {
    for (const ObjectVersion& file : *record.files) places.push_back(file.place);
  }
  return places;
}

std::vector<std::string> paths_in(const std::string& volume, const IntentRecord& record) {
  const std::string top = "headrace://" + volume;
  std::vector<std::string> paths;
  for (const std::string& place : places_of(record)) {
    const std::string key(cluster::split_typed(place).key);
    if (key == top || key.starts_with(top + "/")) paths.push_back(key.substr(top.size()));
  }
  return paths;
}

bool may_name_volumes(const IntentRecord& record) {
  return is_in_volume(record.place) ||
         (record.intent->kind == Intent::Kind::kPlan &&
          record.intent->state.find("headrace://") != std::string::npos);
}

}  // namespace

VolumeHolds::VolumeHolds(const Site& site)
    : site_(site), ticker_([this] {
        try {
          const ExitGate gate;
          follow(*site_.snapshot());
          return kTick;
        } catch (const std::exception&) {
          return 10 * kTick;
        }
      }) {}

void VolumeHolds::follow(const Snapshot& known) {
  if (!known.view || known.view->members().empty() ||
      known.view->members().front().id != site_.self.id) {
    held_.clear();
    followed_at_ = {};
    return;
  }
  std::map<std::string, Held> wanted;
  // The node that was first before may have left the holds of intents that have ended since.
  bool has_news = followed_at_ == Clock::time_point();
  for (const auto& [id, record] : known.intents) {
    if (!may_name_volumes(*record)) continue;
    const auto before = held_.find(id);
    const bool is_held = before != held_.end() && before->second.revision == record->revision &&
                         before->second.until_ms >= record->expires_ms;
    const int64_t until_ms = std::min(record->expires_ms, kForever - kSlackMs) + kSlackMs;
    wanted[id] = is_held ? before->second : Held{record->revision, until_ms};
    has_news = has_news || !is_held;
  }
  if (!has_news && wanted.size() == held_.size() &&
      (wanted.empty() || since(followed_at_) < kBetweenLooks))
    return;
  write(known, wanted);
  held_ = std::move(wanted);
  followed_at_ = Clock::now();
}

void VolumeHolds::write(const Snapshot& known, std::map<std::string, Held>& wanted) const {
  const volume::Catalog catalog(site_.options.catalog);
  std::vector<volume::Description> volumes = catalog.list();
  std::erase_if(volumes, [](const volume::Description& one) {
    return !one.is_ready || volume::Layout::decode(one.pool).pools.size() < 2;
  });
  int64_t pools = 0;
  for (const volume::Description& one : volumes)
    pools = static_cast<int64_t>(mix(pools, one.id) | 1U);
  for (const volume::Description& one : volumes) {
    catalog.tables_of(one).transact({}, [&](volume::Scope& scope) {
      for (const std::string& holder : holders_in(scope)) {
        if (holder.starts_with(kHolder) && !wanted.contains(holder.substr(kHolder.size())))
          release(scope, holder);
      }
      for (const auto& [id, held] : wanted) {
        const auto paths = held.pools == pools ? std::vector<std::string>()
                                               : paths_in(one.name, *known.intents.at(id));
        if (!paths.empty()) hold(scope, std::string(kHolder) + id, paths, held.until_ms);
      }
    });
  }
  for (auto& [id, held] : wanted) held.pools = pools;
}

}  // namespace headrace::node
