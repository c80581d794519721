#include "volume/locks.h"

#include <algorithm>

namespace headrace::volume {
namespace {

using Type = FileLock::Type;

// On one file, from all hosts.
constexpr size_t kMostLocks = 65536;

struct Held {
  FileLock lock;
  Id session = 0;
  bool has_lapsed = false;
};

std::vector<Held> read_locks(Scope& scope, Id inode) {
  std::vector<Held> locks;
  const int64_t now = scope.transaction().now_ms();
  for (const db::Row& row : scope.at(inode).query(
           "SELECT is_exclusive, is_flock, owner, first, last, pid, session, beat_ms + lease_ms "
           "FROM @locks LEFT JOIN @@sessions ON id = session WHERE inode = $1 ORDER BY first",
           {inode})) {
    locks.push_back(
        {{row.integer(0) != 0 ? Type::kExclusive : Type::kShared, row.integer(1) != 0,
          static_cast<uint64_t>(row.integer(2)), row.integer(3), row.integer(4), row.integer(5)},
         static_cast<Id>(row.integer(6)),
         row.integer(7) < now});
  }
  return locks;
}

bool is_own(const Held& held, Id session, const FileLock& wanted) {
  return held.session == session && held.lock.owner == wanted.owner &&
         held.lock.is_flock == wanted.is_flock;
}

bool collides(const Held& held, Id session, const FileLock& wanted) {
  return wanted.type != Type::kNone && held.lock.is_flock == wanted.is_flock &&
         !is_own(held, session, wanted) && held.lock.first <= wanted.last &&
         wanted.first <= held.lock.last &&
         (held.lock.type == Type::kExclusive || wanted.type == Type::kExclusive);
}

bool blocks(const Held& held, Id session, const FileLock& wanted) {
  return collides(held, session, wanted) && (held.session == session || !held.has_lapsed);
}

Refusal lapsed(const Tables& tables, Id inode) {
  return {EIO, fmt::format("{}: a lock on inode {} lapsed, and another has taken it", tables.name(),
                           inode)};
}

// An owner's locks once `wanted` has replaced its part of them, with neighbours of a type joined.
std::vector<FileLock> merged(const std::vector<FileLock>& own, FileLock wanted) {
  std::vector<FileLock> result;
  const FileLock asked = wanted;
  for (const FileLock& lock : own) {
    if (lock.type == asked.type && lock.first - 1 <= asked.last && asked.first - 1 <= lock.last) {
      wanted.first = std::min(wanted.first, lock.first);
      wanted.last = std::max(wanted.last, lock.last);
      continue;
    }
    if (lock.first < asked.first)
      result.emplace_back(lock).last = std::min(lock.last, asked.first - 1);
    if (lock.last > asked.last)
      result.emplace_back(lock).first = std::max(lock.first, asked.last + 1);
  }
  if (wanted.type != Type::kNone) result.push_back(wanted);
  return result;
}

}  // namespace

std::optional<FileLock> Locks::conflict(Id inode, const FileLock& wanted) {
  const Id session = session_.enrolment().session();
  for (Held& held : tables_.get([&](Scope& scope) { return read_locks(scope, inode); })) {
    if (!blocks(held, session, wanted)) continue;
    if (held.session != session) held.lock.pid = 0;
    return held.lock;
  }
  return std::nullopt;
}

bool Locks::apply(Edit& edit, Id inode, const FileLock& wanted, bool& has_any) const {
  const Id session = edit.session();
  const std::vector<Held> all = read_locks(edit.reading(), inode);
  std::vector<FileLock> own;
  for (const Held& held : all) {
    if (is_own(held, session, wanted)) own.push_back(held.lock);
  }
  const bool is_granted =
      std::ranges::none_of(all, [&](const Held& held) { return blocks(held, session, wanted); });
  has_any = !own.empty();
  const bool gives_up_all =
      wanted.type == Type::kNone && wanted.first == 0 && wanted.last == FileLock().last;
  if (!has_any && !gives_up_all && holds(inode, wanted.owner, wanted.is_flock))
    throw lapsed(tables_, inode);
  // As in Linux, a `flock` that cannot be converted is given up, so that two cannot wait for ever.
  if (!is_granted && !(wanted.is_flock && has_any)) return false;
  own = is_granted ? merged(own, wanted) : std::vector<FileLock>();
  if (wanted.type != Type::kNone && all.size() >= kMostLocks) throw Refusal(ENOLCK, tables_.name());
  const RangeRows rows = edit.writing().at(inode);
  for (const Held& held : all) {
    if (is_granted && collides(held, session, wanted))
      rows.post("DELETE FROM @locks WHERE inode = $1 AND session = $2", {inode, held.session});
  }
  rows.post("DELETE FROM @locks WHERE inode = $1 AND session = $2 AND owner = $3 AND is_flock = $4",
            {inode, session, wanted.owner, wanted.is_flock});
  std::vector<db::Value> values;
  for (const FileLock& lock : own) {
    values.insert(values.end(), {inode, session, lock.owner, lock.is_flock, lock.first, lock.last,
                                 lock.type == Type::kExclusive, lock.pid});
  }
  rows.post_rows("INSERT INTO @locks VALUES", 8, values);
  has_any = !own.empty();
  return is_granted;
}

bool Locks::set(Id inode, const FileLock& wanted) {
  const std::lock_guard one_at_a_time(changing_.at(inode % changing_.size()));
  return change(inode, wanted);
}

std::vector<FileLock> Locks::taken_through(Id inode, uint64_t handle) const {
  const std::lock_guard lock(mutex_);
  std::vector<FileLock> unlockings;
  for (auto next = holders_.lower_bound({inode, 0, false});
       next != holders_.end() && std::get<0>(next->first) == inode; ++next) {
    if (next->second == handle)
      unlockings.push_back(
          {.is_flock = std::get<2>(next->first), .owner = std::get<1>(next->first)});
  }
  return unlockings;
}

void Locks::release(Id inode, uint64_t handle) {
  const std::lock_guard one_at_a_time(changing_.at(inode % changing_.size()));
  for (const FileLock& unlocking : taken_through(inode, handle)) change(inode, unlocking);
}

bool Locks::change(Id inode, const FileLock& wanted) {
  if (wanted.type == Type::kNone && !holds(inode, wanted.owner, wanted.is_flock)) return true;
  bool is_granted = false;
  bool has_any = false;
  // A holder outlives a crash of PostgreSQL, but not one of the machine that SQLite is on.
  const bool is_durable = wanted.type != Type::kNone && !tables_.database().is_sqlite();
  const Holder holder{inode, wanted.owner, wanted.is_flock};
  const auto operation = [&](Edit& edit) {
    is_granted = apply(edit, inode, wanted, has_any);
    // A commit later in this batch must not take the missing row for a theft.
    const std::lock_guard lock(mutex_);
    if (!has_any) holders_.erase(holder);
  };
  session_.run({.taken = {inode}}, operation, is_durable);
  const std::lock_guard lock(mutex_);
  if (has_any) holders_[holder] = wanted.handle;
  return is_granted;
}

bool Locks::holds(Id inode, uint64_t owner, bool is_flock) const {
  const std::lock_guard lock(mutex_);
  return holders_.contains({inode, owner, is_flock});
}

void Locks::check_held(Edit& edit, Id inode) const {
  std::vector<Holder> holders;
  {
    const std::lock_guard lock(mutex_);
    for (auto next = holders_.lower_bound({inode, 0, false});
         next != holders_.end() && std::get<0>(next->first) == inode; ++next)
      holders.push_back(next->first);
  }
  if (holders.empty()) return;
  const std::vector<Held> all = read_locks(edit.reading(), inode);
  for (const auto& [id, owner, is_flock] : holders) {
    const FileLock own{.is_flock = is_flock, .owner = owner};
    if (std::ranges::none_of(all,
                             [&](const Held& held) { return is_own(held, edit.session(), own); })) {
      throw lapsed(tables_, inode);
    }
  }
}

}  // namespace headrace::volume
