#include "volume/garbage.h"

namespace headrace::volume {
namespace {

using std::chrono::milliseconds;

constexpr size_t kPage = 512;

// Reads a queue, oldest first. `query` gives an id and a time up to $3, after the pair ($1, $2).
// That bound comes before the index's own condition, since SQLite starts from the first it meets.
// `read` may be repeated; `keep` follows it once, and says whether there is room for more.
bool scan_queue(const Tables& tables, std::string_view query, int64_t until_ms,
                const std::function<void(Scope&, const db::Rows&)>& read,
                const std::function<bool(const db::Rows&)>& keep) {
  for (const Range& range : tables.ranges()) {
    for (int64_t after_ms = 0, after_id = 0;;) {
      check_interrupt();
      db::Rows page;
      tables.read([&](Scope& scope) {
        page = scope.range(range.number).query(query, {after_ms, after_id, until_ms, kPage});
        read(scope, page);
      });
      if (page.empty()) break;
      if (!keep(page)) return false;
      after_id = page.back().integer(0);
      after_ms = page.back().integer(1);
    }
  }
  return true;
}

bool find_inodes(const Tables& tables, int64_t until_ms, const std::set<Id>& dead, size_t most,
                 Garbage& garbage) {
  std::set<Id> pinned;
  return scan_queue(
      tables,
      "SELECT id, removed_ms FROM @inodes WHERE (removed_ms, id) > ($1, $2) AND removed_ms > 0 "
      "AND removed_ms <= $3 AND links = 0 ORDER BY removed_ms, id LIMIT $4",
      until_ms,
      [&](Scope& scope, const db::Rows& page) {
        std::vector<Id> ids;
        for (const db::Row& row : page) ids.push_back(row.integer(0));
        pinned = pinned_among(scope, ids, dead);
      },
      [&](const db::Rows& page) {
        garbage.pinned_inodes += pinned.size();
        for (const db::Row& row : page) {
          if (pinned.contains(row.integer(0))) continue;
          garbage.inodes.push_back(row.integer(0));
          garbage.last_removed_ms = std::max(garbage.last_removed_ms, row.integer(1));
        }
        return garbage.inodes.size() < most;
      });
}

bool find_objects(const Tables& tables, int64_t until_ms, size_t most, Garbage& garbage) {
  std::set<Id> used;
  return scan_queue(
      tables,
      "SELECT id, dropped_ms, size, is_foreign FROM @objects "
      "WHERE (dropped_ms, id) > ($1, $2) AND dropped_ms > 0 AND dropped_ms <= $3 AND live = 0 "
      "ORDER BY dropped_ms, id LIMIT $4",
      until_ms,
      [&](Scope& scope, const db::Rows& page) {
        std::set<Id> ids;
        for (const db::Row& row : page) ids.insert(row.integer(0));
        used = used_objects(scope, ids);
      },
      [&](const db::Rows& page) {
        garbage.miscounted += used.size();
        for (const db::Row& row : page) {
          const Id id = row.integer(0);
          const uint64_t bytes = row.integer(3) == 0 ? row.integer(2) : 0;
          if (!used.contains(id)) garbage.objects.push_back({id, bytes});
        }
        return garbage.objects.size() < most;
      });
}

bool find_orphans(const Volume& volume, const std::set<Id>& dead, size_t most, Garbage& garbage) {
  const Members& members = volume.pool()->members();
  const std::shared_ptr<const Layout> layout = members.layout();
  bool has_all = true;
  const auto visit = [&](const std::vector<Stored>& page) {
    has_all = has_all && garbage.orphans.size() < most;
    if (!has_all) return;
    uint64_t used = 0;
    const std::vector<Stored> found =
        volume.tables().get([&](Scope& scope) { return orphans_among(scope, page, dead, used); });
    garbage.orphans.insert(garbage.orphans.end(), found.begin(), found.end());
    garbage.miscounted += used;
  };
  garbage.presence =
      layout->is_plain() ? Presence{{layout->members()[0]->id}} : call_roll(members, *layout);
  for (const MemberId id : garbage.presence.up)
    garbage.strangers += scan_member(id, members.open(*layout->find(id)).folder(), visit);
  return has_all;
}

}  // namespace

// A session is recorded before it uploads, and commits only while it is recorded. So its row is
// read first: once that is gone, the rows of objects that are read next are all that it will make.
std::vector<Stored> orphans_among(Scope& scope, std::vector<Stored> page, const std::set<Id>& dead,
                                  uint64_t& miscounted) {
  std::set<Id> sessions;
  for (const Stored& stored : page) sessions.insert(stored.name.session);
  std::set<Id> recorded;
  for (const db::Row& row : scope.range(0).query_in("SELECT id FROM @sessions WHERE id", {},
                                                    {sessions.begin(), sessions.end()})) {
    if (!dead.contains(row.integer(0))) recorded.insert(row.integer(0));
  }
  page = without_rows(scope, std::move(page));
  std::set<Id> ids;
  for (const Stored& stored : page) ids.insert(stored.name.object);
  const std::map<Id, Object> rows = read_objects(scope, ids);
  // A row never comes back to a file of its first upload.
  std::erase_if(page, [&](const Stored& stored) {
    const auto row = rows.find(stored.name.object);
    return recorded.contains(stored.name.session) &&
           (stored.name.nonce != 0 || row == rows.end() || is_shard_of(stored, row->second));
  });
  // Where the id has a row, the extents mean that one.
  ids.clear();
  for (const Stored& stored : page) {
    if (!rows.contains(stored.name.object)) ids.insert(stored.name.object);
  }
  const std::set<Id> used = used_objects(scope, ids);
  miscounted =
      std::erase_if(page, [&](const Stored& one) { return used.contains(one.name.object); });
  return page;
}

std::set<Id> pinned_among(Scope& scope, std::span<const Id> inodes, const std::set<Id>& dead) {
  std::set<Id> pinned;
  for (const auto& [range, ids] : scope.tables().by_range(inodes)) {
    for (const db::Row& row :
         scope.range(range).query_in("SELECT inode, session FROM @pins WHERE inode", {}, ids)) {
      if (!dead.contains(row.integer(1))) pinned.insert(row.integer(0));
    }
  }
  return pinned;
}

Garbage find_garbage(const Volume& volume, Duration grace, size_t most) {
  const Tables& tables = volume.tables();
  const int64_t grace_ms = grace / milliseconds(1);
  const int64_t trash_ms = volume.catalog().get(volume.name()).trash / milliseconds(1);
  Garbage garbage;
  int64_t now = 0;
  tables.read([&](Scope& scope) {
    garbage.dead_sessions = read_sessions(scope);
    now = scope.transaction().now_ms();
  });
  std::erase_if(garbage.dead_sessions,
                [&](const SessionRow& one) { return one.is_live() || one.silent_ms <= grace_ms; });
  std::set<Id> dead;
  for (const SessionRow& session : garbage.dead_sessions) dead.insert(session.id);
  const bool has_inodes =
      find_inodes(tables, now - std::max(trash_ms, grace_ms), dead, most, garbage);
  const bool has_objects = find_objects(tables, now - grace_ms, most, garbage);
  garbage.has_more = !find_orphans(volume, dead, most, garbage) || !has_inodes || !has_objects;
  return garbage;
}

}  // namespace headrace::volume
