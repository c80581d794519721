#include "volume/purge.h"

#include <algorithm>

#include "base/text.h"
#include "volume/attached_rows.h"
#include "volume/garbage.h"
#include "volume/quota_changes.h"

namespace headrace::volume {
namespace {

using std::chrono::milliseconds;

constexpr size_t kInodesAtOnce = 64;
// An inode with more rows than this loses them in several transactions.
constexpr uint64_t kRowsAtOnce = 256;
constexpr size_t kMostObjects = 1 << 20;

// Returns whether some may be left.
bool drop_extents(Edit& edit, const Inode& file, std::set<Id>& objects) {
  if (file.extents < kRowsAtOnce) return false;
  const db::Rows rows = edit.reading().at(file.id).query(
      "SELECT at, length, object FROM @extents WHERE inode = $1 ORDER BY at LIMIT $2",
      {file.id, kRowsAtOnce});
  for (const db::Row& row : rows) {
    const auto cell = [&](size_t column) -> uint64_t { return row.integer(column); };
    if (cell(2) != 0) objects.insert(cell(2));
    if (rows.size() == kRowsAtOnce) edit.remove_extent(file.id, {cell(0), cell(1), cell(2)});
  }
  return rows.size() == kRowsAtOnce;
}

// Returns whether it has few enough rows left to be erased.
bool wear_down(Edit& edit, Id id, std::set<Id>& objects) {
  const Inode& inode = edit.take(id);
  if (inode.is_directory() ? drop_attached_rows(edit, id) : drop_extents(edit, inode, objects)) {
    // With no place, what is left cannot be restored.
    edit.change(id).parent = 0;
    return false;
  }
  if (inode.quota == id) drop_idle_usage(edit.writing(), id);
  return true;
}

void note_objects(Scope& scope, const std::vector<Id>& files, std::set<Id>& objects) {
  for (const auto& [range, keys] : scope.tables().by_range(files)) {
    for (const db::Row& row :
         scope.range(range).query_in("SELECT object FROM @extents WHERE inode", {}, keys)) {
      if (row.integer(0) != 0) objects.insert(row.integer(0));
    }
  }
}

// Returns those that need another turn.
std::vector<Id> purge_some(Volume& volume, const std::vector<Id>& ids, int64_t removed_ms,
                           Purged& purged) {
  std::vector<Id> unfinished;
  Purged done;
  volume.session().run({.taken = ids}, [&](Edit& edit) {
    unfinished.clear();
    done = {};
    std::vector<Id> ready;
    const std::set<Id> pinned = pinned_among(edit.reading(), ids);
    for (const Id id : ids) {
      if (pinned.contains(id) || !edit.exists(id)) continue;
      const Inode& inode = edit.take(id);
      if (inode.links > 0 || inode.removed_ms == 0 || inode.removed_ms > removed_ms) continue;
      (wear_down(edit, id, done.objects) ? ready : unfinished).push_back(id);
    }
    note_objects(edit.reading(), ready, done.objects);
    edit.erase(ready);
    done.inodes = ready.size();
  });
  purged.inodes += done.inodes;
  if (purged.objects.size() < kMostObjects) purged.objects.merge(done.objects);
  return unfinished;
}

}  // namespace

void await_pins(Volume& volume, int64_t removed_ms, Duration settling) {
  const auto now_ms = [&] {
    return volume.tables().get([](Scope& scope) { return scope.transaction().now_ms(); });
  };
  sleep_interruptibly(std::clamp<Duration>(milliseconds(removed_ms - now_ms()) + settling,
                                           Duration::zero(), settling));
  const int64_t chosen_ms = now_ms();
  const auto is_behind = [&](const SessionRow& session) {
    return session.is_live() && session.beat_ms <= chosen_ms;
  };
  const Clock::time_point start = Clock::now();
  for (Duration pause = milliseconds(2);;
       pause = std::min<Duration>(2 * pause, milliseconds(250))) {
    const std::vector<SessionRow> sessions = volume.tables().get(read_sessions);
    const auto behind = std::ranges::find_if(sessions, is_behind);
    if (behind == sessions.end()) return;
    if (since(start) > 2 * kPatience) {
      throw Error(Code::kIo, "{}: {} holds a lease, and has not said which files it has open",
                  volume.name(), printable(behind->host))
          .with_hint("see whether it can reach all of the volume's servers");
    }
    volume.session().hurry();
    sleep_interruptibly(pause);
  }
}

Purged purge(Volume& volume, std::span<const Id> inodes, int64_t removed_ms) {
  Purged purged;
  for (size_t at = 0; at < inodes.size(); at += kInodesAtOnce) {
    const auto some = inodes.subspan(at, std::min(kInodesAtOnce, inodes.size() - at));
    for (std::vector<Id> left(some.begin(), some.end()); !left.empty();) {
      check_interrupt();
      left = purge_some(volume, left, removed_ms, purged);
    }
  }
  return purged;
}

}  // namespace headrace::volume
