#include "volume/pools/tending.h"

#include "base/background.h"
#include "base/exit_gate.h"
#include "base/process.h"
#include "base/random.h"
#include "base/settings.h"
#include "volume/pools/lifecycle.h"

namespace headrace::volume {
namespace {

using std::chrono::milliseconds;

constexpr Duration kFirstLook = milliseconds(500);
constexpr Duration kLongestPause = std::chrono::seconds(15);
constexpr Duration kShortestPause = milliseconds(50);
constexpr Duration kScrubTurn = std::chrono::seconds(30);
// Work that is left is taken up again after so many looks.
constexpr int kLooksOfRest = 6;

// Writers that died may have left objects short without a word, so even a mark of a settled
// situation runs out.
int64_t mark_of(const Situation& situation, bool is_settled) {
  const Duration life =
      is_settled ? std::chrono::hours(1) : kLooksOfRest * situation.layout->pace.look_every;
  return static_cast<int64_t>(
      mix(situation.fingerprint(), now_ms() / std::max<int64_t>(life / milliseconds(1), 1)) >> 1U);
}

Tended repair(Volume& volume, Mender& mender, Lease& lease) {
  const JobRow& row = lease.row();
  if (!row.is_called_for && (row.mark == mark_of(mender.situation(), true) ||
                             row.mark == mark_of(mender.situation(), false)))
    return {};
  const Repaired done = repair_pools(volume, mender, std::nullopt);
  lease.set_mark(mark_of(mender.situation(), !done.has_leavers && done.tended.thawing == 0 &&
                                                 done.tended.failures == 0));
  return done.tended;
}

Tended move(Volume& volume, const Mender& mender, Lease& lease) {
  bool has_had_news = false;
  const auto has_news = [&] {
    const bool is_called = lease.answer_call();
    has_had_news = has_had_news || is_called;
    return is_called;
  };
  const Tended done = run_lifecycle(
      volume, mender,
      {.bytes_per_second = mender.situation().layout->pace.bytes_per_second, .has_news = has_news});
  lease.set_mark(done.thawing > 0 || has_had_news || done.is_cut_short ? 1 : 0);
  return done;
}

// Returns its first problem, if any. The volume is opened anew, so that its session ends with the
// turn, and garbage collection can take what that has left.
std::string do_job(const Catalog& catalog, const std::string& name, const Opener& opener,
                   std::string_view job, Lease& lease) {
  Volume volume(catalog, name, opener);
  Mender mender(volume, job == kRepairJob ? Patience::kUsual : Patience::kWatching);
  const Presence& presence = mender.situation().presence;
  // Then the fault is more likely this host's, and another should have the turn.
  if (presence.up.size() < presence.failures.size())
    return fmt::format("most members do not answer here: {}",
                       presence.failures.begin()->second.what());
  Tended done;
  if (job == kScrubJob) {
    Pacer pacer(mender.situation().layout->pace.bytes_per_second);
    lease.set_mark(
        static_cast<int64_t>(scrub_some(volume, mender, lease.row().mark, kScrubTurn, pacer)));
  } else {
    done = job == kRepairJob ? repair(volume, mender, lease) : move(volume, mender, lease);
  }
  lease.finish();
  return done.problems.empty() ? "" : done.problems[0];
}

Duration interval_of(std::string_view job, const JobRow& row, const Pace& pace) {
  if (job == kRepairJob) return pace.look_every;
  if (job == kScrubJob) return row.mark != 0 ? Duration::zero() : pace.scrub_every;
  return row.mark != 0 ? std::min(pace.lifecycle_every, kLooksOfRest * pace.look_every)
                       : pace.lifecycle_every;
}

}  // namespace

Tending::Tending(std::function<Catalog()> open_catalog, std::string name, Opener opener)
    : open_catalog_(std::move(open_catalog)),
      name_(std::move(name)),
      opener_(std::move(opener)),
      ticker_([this] {
        try {
          const ExitGate gate;
          return std::exchange(has_started_, true) ? look() : kFirstLook;
        } catch (const std::exception&) {
          return kLongestPause / 3;
        }
      }) {}

Duration Tending::look() {
  const Catalog catalog = catalog_ ? *catalog_ : open_catalog_();
  Duration pause = kLongestPause;
  auto known = std::exchange(tables_, {});
  for (const Description& volume : catalog.list()) {
    if (!volume.is_ready || (!name_.empty() && volume.name != name_)) continue;
    const Layout layout = Layout::decode(volume.pool);
    if (layout.is_plain()) continue;
    pause = std::clamp<Duration>(layout.pace.look_every / 2, kShortestPause, pause);
    const auto tables = tables_[volume.id] =
        known[volume.id] ? known[volume.id] : std::make_shared<Tables>(catalog.tables_of(volume));
    post_jobs(catalog, tables, layout);
  }
  catalog_ = tables_.empty() ? std::nullopt : std::optional(catalog);
  return pause;
}

void Tending::post_jobs(const Catalog& catalog, const std::shared_ptr<const Tables>& tables,
                        const Layout& layout) {
  for (const std::string_view job : {kRepairJob, kLifecycleJob, kScrubJob}) {
    if (job == kLifecycleJob && layout.pools.size() < 2) continue;
    if (job == kScrubJob && layout.pace.scrub_every == Duration::zero()) continue;
    const std::lock_guard lock(mutex_);
    if (!busy_.emplace(tables->volume(), job).second) continue;
    (job == kRepairJob ? repairers_ : others_)
        .post(0, [this, catalog, tables, job, pace = layout.pace] {
          take_turn(catalog, *tables, job, pace);
        });
  }
}

void Tending::take_turn(const Catalog& catalog, const Tables& tables, std::string_view job,
                        const Pace& pace) {
  std::optional<std::string> problem;
  try {
    const ExitGate gate;
    run_in_background();
    const auto lease = Lease::take_if_due(
        tables, job, [&](const JobRow& row) { return interval_of(job, row, pace); });
    if (lease) problem = do_job(catalog, tables.name(), opener_, job, *lease);
  } catch (const Error& error) {
    if (error.code() != Code::kCancelled) problem = error.what();
  } catch (const std::exception& error) {
    problem = error.what();
  }
  const std::lock_guard lock(mutex_);
  busy_.erase({tables.volume(), job});
  if (problem && std::exchange(warnings_[{tables.volume(), job}], *problem) != *problem &&
      !problem->empty())
    warn(fmt::format("the {} of {}: {}", job, tables.name(), *problem));
}

}  // namespace headrace::volume
