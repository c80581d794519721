#include "volume/upkeep.h"

#include "base/exit_gate.h"
#include "base/settings.h"
#include "volume/progress.h"

namespace headrace::volume {
namespace {

// A process that cannot reach the pool must not use up the turn of one that can.
bool wins_turn(const Catalog& catalog, const Description& volume, const Opener& opener,
               Duration interval) {
  try {
    check_ownership(Members(catalog.tables_of(volume), volume, opener));
    return catalog.claim_collection(volume, interval);
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled) throw;
    return false;
  }
}

void with_warnings(const std::string& name, const std::function<Collected()>& collect) {
  try {
    for (const std::string& problem : collect().problems)
      warn(fmt::format("garbage collection of {}: {}", name, problem));
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled) throw;
    warn(fmt::format("garbage collection of {} has failed: {}", name, error.what()));
  }
}

void look_at(Volume& volume, const Schedule& schedule) {
  if (wins_turn(volume.catalog(), volume.description(), volume.opener(), schedule.interval))
    with_warnings(volume.name(), [&] { return collect_garbage(volume, schedule.gc); });
}

void look_at_all(const Catalog& catalog, const Opener& opener, const Schedule& schedule) {
  for (const Description& one : catalog.list()) {
    if (!one.is_ready || !wins_turn(catalog, one, opener, schedule.interval)) continue;
    with_warnings(one.name, [&] {
      Volume volume(catalog, one.name, opener);
      return collect_garbage(volume, schedule.gc);
    });
  }
}

}  // namespace

Upkeep::Upkeep(Volume& volume, Schedule schedule)
    : schedule_(schedule),
      tending_([&volume] { return volume.catalog(); }, volume.name(), volume.opener()),
      ticker_([this, &volume] { return tick([&] { look_at(volume, schedule_); }); }) {}

Upkeep::Upkeep(std::string catalog, Opener opener, Schedule schedule)
    : schedule_(schedule),
      tending_([catalog] { return Catalog(catalog); }, "", opener),
      ticker_([this, catalog = std::move(catalog), opener = std::move(opener)] {
        return tick([&] { look_at_all(Catalog(catalog), opener, schedule_); });
      }) {}

Duration Upkeep::tick(const std::function<void()>& look) {
  if (!std::exchange(has_started_, true)) return schedule_.first_look;
  try {
    const ExitGate gate;
    look();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next look tries again.
  }
  return schedule_.between_looks;
}

}  // namespace headrace::volume
