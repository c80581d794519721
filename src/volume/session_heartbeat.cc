// A session's life: its heartbeat, which also carries its pins, and its end.
#include <algorithm>

#include "base/exit_gate.h"
#include "base/settings.h"
#include "volume/session.h"

namespace headrace::volume {
namespace {

constexpr Duration kBeat = std::chrono::seconds(2);

}  // namespace

struct Session::Pins {
  std::set<Id> held() {
    const std::lock_guard lock(mutex);
    std::set<Id> ids;
    for (const auto& [id, count] : counts) ids.insert(ids.end(), id);
    return ids;
  }

  std::mutex mutex;
  std::map<Id, size_t> counts;
};

Session::Session(const Tables& tables, SessionOptions options, std::function<void()> guard)
    : tables_(tables),
      options_(options),
      guard_(std::move(guard)),
      enrolment_(tables, options.lease),
      pins_(std::make_shared<Pins>()),
      heartbeat_([this] { return beat(); }) {}

Session::~Session() {
  heartbeat_.stop();
  try {
    const Interruptible to_the_end([] {});
    enrolment_.leave();
  } catch (const std::exception& error) {
    if (has_unsynced_) warn(fmt::format("the last changes may not be durable: {}", error.what()));
  }
}

std::shared_ptr<void> Session::pin(Id inode) {
  const std::lock_guard lock(pins_->mutex);
  ++pins_->counts[inode];
  return {pins_.get(), [pins = pins_, inode](void*) {
            const std::lock_guard held(pins->mutex);
            if (--pins->counts[inode] == 0) pins->counts.erase(inode);
          }};
}

void Session::write_pins(Scope& scope, Id session, const std::set<Id>& pins,
                         bool are_all_new) const {
  for (const Range& range : tables_.ranges()) {
    const RangeRows rows = scope.range(range.number);
    const auto is_here = [&](Id id) { return range.first <= id && id < range.end; };
    std::vector<db::Value> values;
    for (const Id id : written_pins_) {
      if (is_here(id) && !pins.contains(id)) values.emplace_back(id);
    }
    if (are_all_new) {
      rows.post("DELETE FROM @pins WHERE session = $1", {session});
    } else {
      rows.query_in("DELETE FROM @pins WHERE session = $1 AND inode", {session}, values);
    }
    values.clear();
    for (const Id id : pins) {
      if (is_here(id) && (are_all_new || !written_pins_.contains(id)))
        values.insert(values.end(), {id, session});
    }
    rows.post_rows("INSERT INTO @pins VALUES", 2, values);
  }
}

// The time is taken before the pins, so a beat vouches for every file that was open at its time.
Duration Session::beat() {
  const Duration pause = std::min(kBeat, options_.lease / 4);
  if (!std::exchange(has_rested_, true)) return pause;
  if (!enrolment_.is_recorded() && pins_->held().empty()) return pause;
  std::set<Id> pins;
  uint64_t losses = 0;
  const uint64_t known_at = std::exchange(pins_known_at_, kNever);
  const auto operation = [&](Edit& edit) {
    const int64_t now = edit.now_ms();
    pins = pins_->held();
    losses = losses_;
    Scope& scope = edit.writing();
    for (const Range& range : tables_.ranges()) {
      scope.range(range.number)
          .post("UPDATE @sessions SET beat_ms = $2 WHERE id = $1", {edit.session(), now});
    }
    write_pins(scope, edit.session(), pins, losses != known_at);
    edit.reload_quotas();
  };
  try {
    const ExitGate gate;
    Job job{{}, operation, has_unsynced_ || pins_->held() != written_pins_};
    submit({&job, 1});
    if (job.failure) return pause;
    written_pins_ = std::move(pins);
    pins_known_at_ = losses;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next beat tries again.
  }
  return pause;
}

}  // namespace headrace::volume
