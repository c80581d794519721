// Counts that are sums over many rows. They are first added up in short transactions, which writers
// can upset, and only if that disagrees, again in a long one.
#include "base/text.h"
#include "volume/checker.h"
#include "volume/quota_changes.h"
#include "volume/survey.h"

namespace headrace::volume {
namespace {

constexpr size_t kEntriesAtOnce = 16384;
constexpr size_t kInodesAtOnce = 50000;

// Gives a page of a range's rows.
using Query = std::function<db::Rows(const Range&, std::string_view, db::Values)>;

Query at_many_moments(const Tables& tables) {
  return [&tables](const Range& range, std::string_view statement, db::Values values) {
    check_interrupt();
    return tables.get(
        [&](Scope& scope) { return scope.range(range.number).query(statement, values); });
  };
}

Query at_one_moment(Scope& scope) {
  return [&scope](const Range& range, std::string_view statement, db::Values values) {
    check_interrupt();
    return scope.range(range.number).query(statement, values);
  };
}

std::map<Id, uint64_t> count_names(const Tables& tables, const Query& query,
                                   const std::set<Id>& files) {
  std::map<Id, uint64_t> counts;
  for (const Range& range : tables.ranges()) {
    for (Name after;;) {
      const db::Rows page = query(range,
                                  "SELECT parent, name, inode FROM @entries "
                                  "WHERE (parent, name) > ($1, $2) ORDER BY parent, name LIMIT $3",
                                  {after.directory, db::Bytes{after.text}, kEntriesAtOnce});
      for (const db::Row& row : page) {
        if (files.contains(row.integer(2))) ++counts[row.integer(2)];
      }
      if (page.size() < kEntriesAtOnce) break;
      after = {static_cast<Id>(page.back().integer(0)), page.back().text(1)};
    }
  }
  return counts;
}

// `read` gives a transaction for each page. Returns the files whose links are not their count.
std::vector<Inode> miscounted(const std::function<void(const Tables::Work&)>& read,
                              const std::set<Id>& files, const std::map<Id, uint64_t>& counts) {
  constexpr size_t kPage = 1024;
  std::vector<Inode> wrong;
  for (auto next = files.begin(); next != files.end();) {
    std::set<Id> page;
    while (next != files.end() && page.size() < kPage) page.insert(*next++);
    std::map<Id, Inode> inodes;
    read([&](Scope& scope) { inodes = read_bare_inodes(scope, page); });
    for (auto& [id, file] : inodes) {
      const uint64_t names = counts.contains(id) ? counts.at(id) : 0;
      if (file.removed_ms == 0 && (names == 0 || file.links != names))
        wrong.push_back(std::move(file));
    }
  }
  return wrong;
}

Repair set_links(Volume& volume, const Inode& seen, uint64_t links) {
  return [&volume, seen, links] {
    bool is_as_seen = false;
    volume.session().run({.taken = {seen.id}}, [&](Edit& edit) {
      is_as_seen = edit.exists(seen.id) && edit.take(seen.id).links == seen.links &&
                   edit.take(seen.id).changed_ns == seen.changed_ns;
      if (is_as_seen) edit.change(seen.id).links = links;
    });
    return is_as_seen;
  };
}

// SQLite starts from the first lower bound that it meets, so the index's own comes last.
std::map<Id, int64_t> used_bytes(Scope& scope, Interval objects) {
  std::map<Id, int64_t> bytes;
  for (const Range& range : scope.tables().ranges()) {
    for (const db::Row& row :
         scope.range(range.number)
             .query("SELECT object, CAST(sum(length) AS BIGINT) FROM @extents "
                    "WHERE object >= $1 AND object < $2 AND object > 0 GROUP BY object",
                    {objects.begin, objects.end})) {
      bytes[row.integer(0)] += row.integer(1);
    }
  }
  return bytes;
}

// With the row locked, each other transaction has either committed or will add its change later.
bool recount_object(const Volume& volume, Id object) {
  volume.tables().transact({}, [&](Scope& scope) {
    const RangeRows rows = scope.at(object);
    rows.execute("UPDATE @objects SET live = live WHERE id = $1", {object});
    const int64_t live = used_bytes(scope, {object, object + 1})[object];
    rows.post("UPDATE @objects SET live = $2, dropped_ms = $3 WHERE id = $1",
              {object, live, live == 0 ? scope.transaction().now_ms() : 0});
  });
  return true;
}

// By quota: what the inodes add up to, less what the rows of deltas do. None that is zero.
Charges uncharged(const Tables& tables, const Query& query) {
  Charges lacking;
  for (const Range& range : tables.ranges()) {
    for (int64_t after = 0, before = -1; after != std::exchange(before, after);) {
      for (const db::Row& row :
           query(range,
                 "SELECT quota, max(id), "
                 "CAST(sum(CASE WHEN removed_ms = 0 THEN stored ELSE 0 END) AS BIGINT), "
                 "CAST(sum(CASE WHEN removed_ms = 0 THEN 1 ELSE 0 END) AS BIGINT) FROM "
                 "(SELECT id, quota, stored, removed_ms FROM @inodes WHERE id > $1 "
                 "ORDER BY id LIMIT $2) AS page GROUP BY quota",
                 {before, kInodesAtOnce})) {
        after = std::max(after, row.integer(1));
        lacking[row.integer(0)] += {row.integer(2), row.integer(3)};
      }
    }
    for (const db::Row& row : query(range,
                                    "SELECT quota, CAST(sum(bytes) AS BIGINT), "
                                    "CAST(sum(inodes) AS BIGINT) FROM @usage GROUP BY quota",
                                    {})) {
      lacking[row.integer(0)] += -Usage{row.integer(1), row.integer(2)};
    }
  }
  std::erase_if(lacking, [](const auto& one) { return one.second == Usage(); });
  return lacking;
}

void check_quota_rows(Look& look, Volume& volume) {
  for (const auto& [id, quota] : read_quotas(look.scope)) {
    const Inode* directory = look.ancestry.find(id);
    const bool is_there =
        directory != nullptr && directory->is_directory() && directory->removed_ms == 0;
    if (is_there && directory->quota == id) continue;
    look.add("quota", id, "its quota is only partly removed", [&volume, id = id, is_there] {
      if (is_there) {
        remove_quota(volume, {stat(volume, id)});
      } else {
        volume.session().run({}, [&](Edit& edit) {
          edit.writing().at(id).post("DELETE FROM @quotas WHERE directory = $1", {id});
        });
      }
      return true;
    });
  }
}

}  // namespace

void check_file_links(Checker& checker, const std::set<Id>& files) {
  if (files.empty()) return;
  const Tables& tables = checker.volume.tables();
  std::set<Id> suspects;
  for (const Inode& file : miscounted([&](const Tables::Work& work) { tables.read(work); }, files,
                                      count_names(tables, at_many_moments(tables), files))) {
    suspects.insert(file.id);
  }
  if (suspects.empty()) return;
  checker.look([&](Look& look) {
    std::map<Id, uint64_t> counts = count_names(tables, at_one_moment(look.scope), suspects);
    for (const Inode& file :
         miscounted([&](const Tables::Work& work) { work(look.scope); }, suspects, counts)) {
      const uint64_t names = counts[file.id];
      look.add("links", file,
               fmt::format("has {}, and {}", counted(file.links, "link"), counted(names, "name")),
               names == 0 ? nullptr : set_links(checker.volume, file, names));
    }
  });
}

void check_object_counts(Checker& checker, Interval ids) {
  checker.look([&](Look& look) {
    std::map<Id, int64_t> used = used_bytes(look.scope, ids);
    for (const db::Row& row : look.scope.at(ids.begin).query(
             "SELECT id, live, dropped_ms FROM @objects WHERE id >= $1 AND id < $2",
             {ids.begin, ids.end})) {
      const Id id = row.integer(0);
      if (row.integer(1) == used[id] && (row.integer(2) > 0) == (used[id] == 0)) continue;
      const std::vector<Use> uses = read_uses(look.scope, id, 0);
      look.add("count", uses.empty() ? 0 : uses[0].inode,
               fmt::format("files use {} bytes of object {}, and its row says {} and that it is {}",
                           used[id], id, row.integer(1), row.integer(2) > 0 ? "dropped" : "kept"),
               [&volume = checker.volume, id] { return recount_object(volume, id); });
    }
  });
}

void check_usage(Checker& checker) {
  Volume& volume = checker.volume;
  checker.look([&](Look& look) { check_quota_rows(look, volume); });
  if (uncharged(volume.tables(), at_many_moments(volume.tables())).empty()) return;
  checker.look([&](Look& look) {
    for (const auto& [quota, lacking] : uncharged(volume.tables(), at_one_moment(look.scope))) {
      const auto repair = [&volume, charged = Inode{.id = quota, .quota = quota}, more = lacking] {
        volume.session().run({}, [&](Edit& edit) { edit.charge(charged, more); });
        return true;
      };
      look.add("usage", quota,
               fmt::format("its quota's totals are off by {} bytes and {} inodes", -lacking.bytes,
                           -lacking.inodes),
               repair);
    }
  });
}

}  // namespace headrace::volume
