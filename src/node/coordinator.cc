#include "node/coordinator.h"

#include "cache/page.h"
#include "node/checkpoints.h"
#include "node/raising.h"
#include "node/switching.h"

namespace headrace::node {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr Duration kTick = milliseconds(100);
constexpr Duration kStalledAfter = seconds(5);
constexpr Duration kLongestStep = seconds(600);

bool is_open(const cluster::View& view, const IntentRecord& record) {
  return record.state < IntentState::kReady || record.stamp != record.stamp_under(view);
}

}  // namespace

Coordinator::Coordinator(Site& site) : site_(site), ticker_([this] { return tick(); }) {}

Coordinator::~Coordinator() {
  ticker_.stop();
  workers_.reset();
}

// A node beside the origin, if there is one.
bool Coordinator::is_own(const cluster::View& view, const std::string& place,
                         const std::string& name) const {
  const cluster::View::Pool* const pool = view.pool_of(place);
  if (pool == nullptr) return false;
  std::string_view zone = pool->origin.zone;
  for (const auto& entry : pool->zones) {
    if (pool->size_of(zone) == 0) zone = entry.first;
  }
  const cluster::Members first = pool->rank(zone, hash_bytes(name), 0, 1);
  return !first.empty() && first[0]->id == site_.self.id;
}

// A copy is finished by a node that writes to its destination.
bool Coordinator::settles(const cluster::View& view, const IntentRecord& record) const {
  const std::string& destination = record.intent->destination;
  return is_own(view, destination.empty() ? record.place : destination, record.id);
}

void Coordinator::every(Duration interval, const std::string& line, const std::string& name,
                        std::function<bool()> step) {
  const std::lock_guard lock(mutex_);
  Watch& watch = watches_[name];
  if (watch.is_busy || (Clock::now() < watch.due && !watch.is_wanted)) return;
  watch.is_busy = true;
  watch.is_wanted = false;
  workers_->post(line, [this, &watch, interval, step = std::move(step)] {
    const auto start = Clock::now();
    try {
      const TimeLimit limit(kLongestStep, "a step");
      if (step()) site_.announce();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is tried again.
    }
    const std::lock_guard inner(mutex_);
    watch.is_busy = false;
    watch.due =
        Clock::now() + std::max(interval, std::min<Duration>(4 * since(start), seconds(10)));
    if (watch.is_wanted) wake();
  });
}

void Coordinator::review(const std::string& intent) {
  // Each look reads every node's report. Among many, it is left to the one that is looking anyway.
  const auto known = site_.snapshot();
  if (const auto found = known->intents.find(intent);
      found != known->intents.end() && known->view->members().size() > kMostReviewers &&
      is_open(*known->view, *found->second) && !settles(*known->view, *found->second)) {
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    watches_["settle " + intent].is_wanted = true;
  }
  wake();
}

std::set<std::string> Coordinator::sweep_watches() {
  const std::lock_guard lock(mutex_);
  std::erase_if(watches_, [](const auto& entry) {
    return !entry.second.is_busy && entry.second.due != Clock::time_point() &&
           since(entry.second.due) > seconds(60);
  });
  std::set<std::string> wanted;
  for (const auto& [name, watch] : watches_) {
    if (watch.is_wanted) wanted.insert(name.substr(name.find(' ') + 1));
  }
  return wanted;
}

Duration Coordinator::tick() {
  const auto known = site_.snapshot();
  if (!known->view) return kTick;
  const cluster::View& view = *known->view;
  std::set<std::string> wanted = sweep_watches();
  bool has_expired = false;
  bool is_raising = false;
  for (const auto& [id, record] : known->intents) {
    has_expired = has_expired || record->expires_ms < known->now_ms;
    is_raising = is_raising || record->intent->replication > 0;
    if (record->intent->replication > 0) continue;
    if (is_open(view, *record) && settles(view, *record)) wanted.insert(id);
    if (!record->is_sealed && is_own(view, record->place, id)) watch_checkpoint(record);
  }
  for (const std::string& id : wanted) {
    const auto found = known->intents.find(id);
    const std::string line = found == known->intents.end()
                                 ? ""
                                 : fmt::format("settle {} {}", found->second->tenant,
                                               name_of(found->second->intent->priority));
    every(seconds(1), line, "settle " + id, [this, id] { return settle(id); });
  }
  for (const auto& [name, channel] : known->channels) {
    if (channel.next.number > 0 && is_own(view, channel.next.place, name))
      every(kTick, "channel " + channel.tenant, "channel " + name,
            [this, name] { return advance_channel(site_, name); });
  }
  // Nobody could renew while the catalog was down.
  if (known->is_steady) watch_leases(view, has_expired);
  watch_replication(is_raising);
  return kTick;
}

void Coordinator::watch_leases(const cluster::View& view, bool has_expired) {
  if (view.members().empty() || view.members().front().id != site_.self.id) return;
  every(has_expired ? kTick : seconds(30), "", has_expired ? "expire" : "forget",
        [this] { return expire_intents(site_); });
}

void Coordinator::watch_replication(bool is_raising) {
  if (std::ranges::none_of(site_.self.origins,
                           [](auto& origin) { return origin.place.find("webhdfs://") <= 1; }))
    return;
  every(is_raising ? milliseconds(500) : seconds(2), "raise", "raise", [this] {
    const auto now = site_.snapshot()->view;
    return reconcile_replication(
        site_, [&](const std::string& place) { return is_own(*now, place, "raise"); });
  });
}

// The longer nothing has come, the less often it looks.
void Coordinator::watch_checkpoint(const std::shared_ptr<const IntentRecord>& record) {
  const std::string name = "grow " + record->id;
  std::unique_lock lock(mutex_);
  Watch& watch = watches_[name];
  if (std::exchange(watch.done_bytes, record->bytes) != record->bytes)
    watch.moved_at = Clock::now();
  const Duration interval =
      std::clamp<Duration>(since(watch.moved_at) / 32, milliseconds(200), seconds(20));
  lock.unlock();
  every(interval, "grow " + record->tenant, name, [this, record] {
    try {
      return grow_checkpoint(site_, *record);
    } catch (const Error& problem) {
      if (problem.code() == Code::kIo || problem.code() == Code::kCancelled ||
          problem.code() == Code::kChanged)
        throw;
      fail_checkpoint(site_, *record, problem.what());
      return true;
    }
  });
}

bool Coordinator::settle(const std::string& id) {
  const auto known = site_.snapshot();
  const auto found = known->intents.find(id);
  if (found == known->intents.end() || found->second->intent->replication > 0) return false;
  const IntentRecord& record = *found->second;
  const Intent& intent = *record.intent;
  const std::string stamp = record.stamp_under(*known->view);
  const Tally all = tally(site_, *known, record);
  if (all.outcome == Outcome::kUnderWay) {
    const IntentState state = state_under_way(record, all);
    if (!settles(*known->view, record) && record.state < IntentState::kReady) return false;
    return set_state(site_, record, state, stamp, all.problem);
  }
  if (!record.is_sealed) return set_state(site_, record, IntentState::kWaiting, stamp, all.problem);
  if (all.outcome == Outcome::kShort && !intent.destination.empty()) {
    fail_checkpoint(site_, record, all.problem);
    return true;
  }
  if (all.outcome == Outcome::kShort)
    return set_state(site_, record, IntentState::kPartial, stamp, all.problem);
  if (intent.destination.empty()) return set_state(site_, record, IntentState::kReady, stamp, "");
  return site_.origins.has(intent.destination) && finish(record, stamp);
}

IntentState Coordinator::state_under_way(const IntentRecord& record, const Tally& all) {
  const std::lock_guard lock(mutex_);
  Watch& watch = watches_["settle " + record.id];
  if (std::exchange(watch.done_bytes, all.done_bytes) != all.done_bytes)
    watch.moved_at = Clock::now();
  if (!record.is_sealed && record.files->empty()) return IntentState::kWaiting;
  // Any other may only be waiting for its turn.
  const bool may_stall = record.intent->priority == Priority::kUrgent || !all.problem.empty();
  return may_stall && since(watch.moved_at) > kStalledAfter ? IntentState::kStalled
                                                            : IntentState::kRunning;
}

bool Coordinator::finish(const IntentRecord& record, const std::string& stamp) {
  std::string problem;
  try {
    finish_copy(site_, record);
  } catch (const Error& failure) {
    if (failure.code() == Code::kIo || failure.code() == Code::kCancelled) throw;
    problem = failure.what();
  }
  if (problem.empty() && !record.intent->zones.empty())
    return set_state(site_, record, IntentState::kReady, stamp, "");
  site_.catalog.write([&](db::Transaction& t) {
    end_intent(t, record.id, problem.empty() ? IntentState::kDone : IntentState::kFailed, problem);
  });
  return true;
}

}  // namespace headrace::node
