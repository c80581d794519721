#include "volume/claims.h"

#include <algorithm>

namespace headrace::volume {
namespace {

constexpr Duration kPause = std::chrono::milliseconds(100);
constexpr Duration kLongestGivingUp = std::chrono::seconds(5);

// The session that holds it, and that one's last heartbeat.
std::pair<Id, int64_t> holder_of(const Volume& volume, Id directory) {
  const db::Rows rows = volume.tables().get([&](Scope& scope) {
    return scope.at(directory).query(
        "SELECT id, beat_ms FROM @locks JOIN @@sessions ON id = session "
        "WHERE inode = $1 AND is_flock = 1 ORDER BY beat_ms DESC LIMIT 1",
        {directory});
  });
  if (rows.empty()) return {};
  return {rows[0].integer(0), rows[0].integer(1)};
}

}  // namespace

uint64_t Claims::take(Volume& volume, const Path& path, Id directory) {
  const FileLock lock{
      .type = FileLock::Type::kExclusive, .is_flock = true, .owner = ++last_number_};
  for (std::pair<Id, int64_t> seen; !volume.locks().set(directory, lock);
       sleep_interruptibly(kPause)) {
    const auto holder = holder_of(volume, directory);
    if (holder.first == volume.enrolment().session() ||
        (holder.first == seen.first && holder.second > seen.second)) {
      throw Refusal(EEXIST, volume.name());
    }
    seen = holder;
  }
  const std::lock_guard guard(mutex_);
  held_[lock.owner] = {path.names, directory};
  return lock.owner;
}

void Claims::give_up(Volume& volume, uint64_t number) {
  std::unique_lock guard(mutex_);
  const Id directory = held_.extract(number).mapped().directory;
  guard.unlock();
  try {
    const Interruptible whatever_the_caller_was_told([] {});
    const TimeLimit limit(kLongestGivingUp, "giving up a claim");
    volume.locks().set(directory, {.is_flock = true, .owner = number});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): see the header.
  }
}

void Claims::check(Volume& volume, Edit& edit, const Path& path) const {
  std::vector<Id> above;
  {
    const std::lock_guard guard(mutex_);
    for (const auto& [number, claim] : held_) {
      if (std::ranges::mismatch(claim.names, path.names).in1 == claim.names.end())
        above.push_back(claim.directory);
    }
  }
  // Sharing it keeps another from taking the lock before this commit is over.
  for (const Id directory : above) volume.locks().check_held(edit, edit.share(directory).id);
}

}  // namespace headrace::volume
