#include "volume/quota_changes.h"

#include <algorithm>

#include "base/text.h"

namespace headrace::volume {
namespace {

constexpr size_t kInodesAtOnce = 96;
// A tree whose directories keep moving is left to `check --repair`.
constexpr int kMostPasses = 8;

bool has_own_quota(const Inode& inode) { return inode.quota == inode.id; }

// A file with several names follows the one that it records.
bool follows(const Inode& inode, Id directory) {
  return inode.links > 0 && (inode.parent == directory || inode.parent == 0);
}

// Returns how many it changed.
uint64_t retag_some(Volume& volume, Id directory, const std::vector<Id>& ids) {
  uint64_t changed = 0;
  volume.session().run({.shared = {directory}, .taken = ids}, [&](Edit& edit) {
    changed = 0;
    const Id quota = edit.share(directory).quota;
    for (const Id id : ids) {
      if (!edit.exists(id) || !follows(edit.take(id), directory)) continue;
      if (has_own_quota(edit.take(id))) {
        edit.writing().at(id).post("UPDATE @quotas SET parent = $2 WHERE directory = $1",
                                   {id, quota});
      } else if (edit.take(id).quota != quota) {
        move_to_quota(edit, id, quota);
        ++changed;
      }
    }
  });
  return changed;
}

uint64_t retag_entries(Volume& volume, const Inode& directory) {
  uint64_t changed = 0;
  for_each_page(volume.tables(), directory.id, [&](const std::vector<Listed>& page) {
    std::vector<Id> ids;
    for (const auto& [name, inode] : page) {
      if (inode.quota != directory.quota && follows(inode, directory.id)) ids.push_back(inode.id);
      if (ids.size() == kInodesAtOnce)
        changed += retag_some(volume, directory.id, std::exchange(ids, {}));
    }
    if (!ids.empty()) changed += retag_some(volume, directory.id, ids);
  });
  return changed;
}

bool has_quota_row(Scope& scope, Id directory) {
  return !scope.at(directory)
              .query("SELECT 1 FROM @quotas WHERE directory = $1", {directory})
              .empty();
}

void check_room_for_quota(Scope& scope, const std::string& what) {
  uint64_t count = 0;
  for (const Range& range : scope.tables().ranges())
    count += scope.range(range.number).query("SELECT count(*) FROM @quotas").at(0).integer(0);
  if (count < kMostQuotas) return;
  throw Refusal(ENOSPC,
                fmt::format("{}: a volume has at most {} quotas", what, format_count(kMostQuotas)));
}

int64_t as_limit(uint64_t value) {
  return static_cast<int64_t>(std::min<uint64_t>(value, INT64_MAX));
}

}  // namespace

// Entries that are made or moved after a directory has been changed take its new tag. One that is
// renamed to behind the listing is found by the next pass.
void retag(Volume& volume, const Spot& directory) {
  uint64_t changed = 1;
  for (int pass = 0; changed > 0 && pass < kMostPasses; ++pass) {
    changed = 0;
    const Spot top{stat(volume, directory.inode.id), directory.path};
    walk_directories(volume.tables(), top, [&](const Spot& spot) {
      if (spot.inode.id != top.inode.id && has_own_quota(spot.inode)) return false;
      changed += retag_entries(volume, spot.inode);
      return true;
    });
  }
}

void set_quota(Volume& volume, const Spot& directory, const Limits& limits) {
  const Id id = directory.inode.id;
  const auto operation = [&](Edit& edit) {
    edit.hold_tree();
    const Id parent = share_directory(edit, id).parent;
    const Id outer = id == kRoot ? 0 : edit.share(parent).quota;
    if (!has_quota_row(edit.reading(), id))
      check_room_for_quota(edit.reading(), joined_path(volume.name(), directory.path));
    if (!has_own_quota(edit.take(id))) move_to_quota(edit, id, id);
    const RangeRows rows = edit.writing().at(id);
    rows.post(
        "INSERT INTO @quotas VALUES ($1, $2, 0, 0) "
        "ON CONFLICT (directory) DO UPDATE SET parent = excluded.parent",
        {id, outer});
    if (limits.bytes) {
      rows.post("UPDATE @quotas SET most_bytes = $2 WHERE directory = $1",
                {id, as_limit(*limits.bytes)});
    }
    if (limits.inodes) {
      rows.post("UPDATE @quotas SET most_inodes = $2 WHERE directory = $1",
                {id, as_limit(*limits.inodes)});
    }
  };
  volume.session().run({.taken = {id}}, operation);
  if (id != kRoot) retag(volume, directory);
  volume.session().run({}, [](Edit& edit) { edit.reload_quotas(); }, true);
}

// Its row stays until nothing has its tag, so that the outer totals lack nothing meanwhile.
void remove_quota(Volume& volume, const Spot& directory) {
  const Id id = directory.inode.id;
  if (!volume.tables().get([&](Scope& scope) { return has_quota_row(scope, id); })) {
    throw Error(Code::kNotFound, "{}: has no quota of its own",
                printable(joined_path(volume.name(), directory.path)));
  }
  volume.session().run({.taken = {id}}, [&](Edit& edit) {
    const Id outer = edit.share(share_directory(edit, id).parent).quota;
    if (edit.take(id).quota != outer) move_to_quota(edit, id, outer);
    edit.writing().at(id).post(
        "UPDATE @quotas SET most_bytes = 0, most_inodes = 0 WHERE directory = $1", {id});
  });
  if (id != kRoot) retag(volume, directory);
  const auto finish = [&](Edit& edit) {
    if (!edit.exists(id) || !has_own_quota(edit.take(id))) {
      edit.writing().at(id).post("DELETE FROM @quotas WHERE directory = $1", {id});
      drop_idle_usage(edit.writing(), id);
    }
    edit.reload_quotas();
  };
  volume.session().run({.taken = {id}}, finish, true);
}

std::vector<ListedQuota> list_quotas(const Volume& volume, const Spot& top) {
  std::vector<ListedQuota> listed = volume.tables().get([&](Scope& scope) {
    const Quotas quotas = read_quotas(scope);
    std::set<Id> ids;
    for (const auto& [id, quota] : quotas) ids.insert(id);
    Ancestry ancestry(scope);
    ancestry.fetch(ids);
    std::vector<ListedQuota> found;
    for (const auto& [id, quota] : quotas) {
      const Inode* directory = ancestry.find(id);
      const auto path = directory == nullptr ? std::nullopt : ancestry.path_of(*directory);
      if (path && (id == top.inode.quota || is_at_or_below(*path, top.path)))
        found.push_back({*path, quota});
    }
    return found;
  });
  std::ranges::sort(listed, {}, &ListedQuota::path);
  return listed;
}

void drop_idle_usage(Scope& scope, Id quota) {
  Usage total;
  for (const Range& range : scope.tables().ranges()) {
    for (const db::Row& row :
         scope.range(range.number)
             .query("SELECT bytes, inodes FROM @usage WHERE quota = $1", {quota})) {
      total += {row.integer(0), row.integer(1)};
    }
  }
  if (total != Usage()) return;
  for (const Range& range : scope.tables().ranges())
    scope.range(range.number).post("DELETE FROM @usage WHERE quota = $1", {quota});
}

}  // namespace headrace::volume
