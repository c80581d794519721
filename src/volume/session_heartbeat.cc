// A session's life: its heartbeat, which also carries its pins, and its end.
#include <algorithm>

#include "base/exit_gate.h"
#include "base/settings.h"
#include "base/workers.h"
#include "db/turns.h"
#include "volume/session.h"

namespace headrace::volume {
namespace {

void write_pins(Scope& scope, Id session, const std::set<Id>& before, const std::set<Id>& pins) {
  std::vector<Id> ids;
  std::ranges::set_difference(before, pins, std::back_inserter(ids));
  for (const auto& [range, keys] : scope.tables().by_range(ids))
    scope.range(range).query_in("DELETE FROM @pins WHERE session = $1 AND inode", {session}, keys);
  std::map<size_t, std::vector<db::Value>> added;
  for (const Id id : pins) {
    if (before.contains(id)) continue;
    std::vector<db::Value>& values = added[scope.tables().range_of(id).number];
    values.insert(values.end(), {id, session});
  }
  for (const auto& [range, values] : added)
    scope.range(range).post_rows("INSERT INTO @pins VALUES", 2, values);
}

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
  prolonger_.reset();
  try {
    const Interruptible to_the_end([] {});
    enrolment_.leave();
  } catch (const std::exception& error) {
    if (unsynced_servers_ != 0)
      warn(fmt::format("the last changes may not be durable: {}", error.what()));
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

std::set<Id> Session::held_on(size_t server, std::set<Id> pins) const {
  std::erase_if(pins, [&](Id id) { return tables_.range_of(id).server != server; });
  return pins;
}

bool Session::beat_on(size_t server, const std::function<int64_t(Edit&, std::set<Id>&)>& moment) {
  WrittenPins& written = written_pins_[server];
  const uint64_t known_at = std::exchange(written.known_at, kNever);
  WrittenPins now;
  const auto operation = [&](Edit& edit) {
    const int64_t now_ms = moment(edit, now.ids);
    now.known_at = losses_;
    Scope& scope = edit.writing();
    // One that was held up must not shorten the lease that has been prolonged meanwhile.
    scope.home_of(server).post(
        "UPDATE @sessions SET beat_ms = $2, lease_ms = "
        "CASE WHEN beat_ms + lease_ms > $3 THEN beat_ms + lease_ms ELSE $3 END - $2 WHERE id = $1",
        {edit.session(), now_ms, now_ms + (options_.lease / std::chrono::milliseconds(1))});
    const bool are_all_new = now.known_at != known_at;
    for (const Range& range : tables_.map().ranges) {
      if (are_all_new && range.server == server)
        scope.range(range.number).post("DELETE FROM @pins WHERE session = $1", {edit.session()});
    }
    write_pins(scope, edit.session(), are_all_new ? std::set<Id>() : written.ids, now.ids);
  };
  Job job{
      {},
      operation,
      (unsynced_servers_ & db::only(server)) != 0 || held_on(server, pins_->held()) != written.ids};
  submit({&job, 1}, tables_.map().federation ? std::optional(server) : std::nullopt);
  if (!job.failure) written = std::move(now);
  return !job.failure;
}

// The beat on the catalog's server vouches for the pins on all, and so comes last. A server that is
// down holds it up only if a pin is waiting to go there.
void Session::beat_on_each() {
  if (!prolonger_) {
    prolonger_.emplace([this] {
      prolong_if_late();
      return pause() / 2;
    });
  }
  const Clock::time_point start = Clock::now();
  const int64_t now_ms = tables_.get([](Scope& scope) { return scope.transaction().now_ms(); });
  const std::set<Id> all = pins_->held();
  bool has_reached_all = true;
  for (size_t server = tables_.map().servers.size(); server-- > 0;) {
    const std::set<Id> pins = held_on(server, all);
    if (server != 0 && pins.empty() && (enrolment_.servers() & db::only(server)) == 0) continue;
    const bool has_beaten = beat_on(server, [&](Edit&, std::set<Id>& held) {
      held = pins;
      return now_ms;
    });
    has_reached_all = has_reached_all && has_beaten;
    if (!has_beaten && !std::ranges::includes(written_pins_[server].ids, pins)) return;
  }
  if (has_reached_all) beaten_at_ = start;
  // The quotas are on all servers, and one that is silent must not hold up the queue.
  {
    const TimeLimit limit(pause(), "asking the servers");
    tables_.read([&](Scope& scope) {
      for (size_t server = 1; server < tables_.map().servers.size(); ++server)
        scope.on(server).query("SELECT 1");
    });
  }
  Job job{{}, [](Edit& edit) { edit.reload_quotas(); }};
  submit({&job, 1}, 0);
}

// Beats queue behind a batch that waits for one server, which must not cost the locks on the
// others.
void Session::prolong_if_late() {
  if (!enrolment_.is_recorded() || since(beaten_at_) < 3 * pause() / 2) return;
  const size_t count = tables_.map().servers.size();
  try {
    parallel_for(count, static_cast<unsigned>(count), [&](size_t server) {
      if ((enrolment_.servers() & db::only(server)) == 0) return;
      try {
        const ExitGate gate;
        const TimeLimit limit(options_.lease / 4, "prolonging a lease");
        const db::Precedence over_those_that_wait_for_another;
        enrolment_.prolong(server);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it must not stop the others.
      }
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is being stopped.
  }
}

Duration Session::pause() const { return std::min(options_.beat, options_.lease / 4); }

// The time is taken before the pins, so a beat vouches for every file that was open at its time.
Duration Session::beat() {
  if (!std::exchange(has_rested_, true)) return pause();
  if (!enrolment_.is_recorded() && pins_->held().empty()) return pause();
  const auto moment = [&](Edit& edit, std::set<Id>& pins) {
    const int64_t now_ms = edit.now_ms();
    pins = pins_->held();
    if (held_on(0, pins) != pins) throw Refusal(EAGAIN, "it has just got another server");
    edit.reload_quotas();
    return now_ms;
  };
  try {
    const ExitGate gate;
    if (!tables_.map().federation) beat_on(0, moment);
    if (tables_.map().federation) beat_on_each();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next beat tries again.
  }
  return pause();
}

}  // namespace headrace::volume
