#include "volume/summary.h"

#include "volume/pools/members.h"
#include "volume/pools/placement.h"
#include "volume/versions.h"

namespace headrace::volume {
namespace {

constexpr size_t kRowsAtOnce = 50000;

using Sums = std::vector<uint64_t>;

// Adds up expressions over a table whose key is `id`.
Sums add_up(const Tables& tables, std::string_view table,
            std::initializer_list<std::string_view> terms) {
  std::string query = "SELECT max(id)";
  for (const std::string_view term : terms) query += fmt::format(", CAST(sum({}) AS BIGINT)", term);
  query +=
      fmt::format(" FROM (SELECT * FROM @{} WHERE id > $1 ORDER BY id LIMIT $2) AS page", table);
  Sums sums(terms.size());
  for (const Range& range : tables.ranges()) {
    for (int64_t after = 0;;) {
      check_interrupt();
      const db::Rows page = tables.get([&](Scope& scope) {
        return scope.range(range.number).query(query, {after, kRowsAtOnce});
      });
      if (page.at(0).is_null(0)) break;
      after = page[0].integer(0);
      for (size_t index = 0; index < sums.size(); ++index)
        sums[index] += page[0].integer(index + 1);
    }
  }
  return sums;
}

using BytesByObject = std::map<Id, uint64_t>;

void add_extents(const Tables& tables, Id file, BytesByObject& objects) {
  for (const db::Row& row : tables.get([&](Scope& scope) {
         return scope.at(file).query(
             "SELECT object, CAST(sum(length) AS BIGINT) FROM @extents "
             "WHERE inode = $1 AND object > 0 GROUP BY object",
             {file});
       })) {
    objects[row.integer(0)] += row.integer(1);
  }
}

void add_to_pools(const Volume& volume, const BytesByObject& objects,
                  std::map<std::string, uint64_t>& pools) {
  std::vector<Id> ids;
  ids.reserve(objects.size());
  for (const auto& entry : objects) ids.push_back(entry.first);
  for (const auto& entry : volume.tables().by_range(ids)) {
    for (const db::Row& row : volume.tables().get([&](Scope& scope) {
           return scope.range(entry.first)
               .query_in("SELECT id, version FROM @objects WHERE is_foreign = 0 AND id", {},
                         entry.second);
         })) {
      const Placement placement = Placement::decode(row.text(1));
      if (!placement.cache.empty()) continue;
      const auto layout = volume.pool()->members().layout_for(placement);
      pools[placement.pool_in(*layout).name] += objects.at(row.integer(0));
    }
  }
}

}  // namespace

Summary summarize(const Volume& volume) {
  const Tables& tables = volume.tables();
  const Sums objects =
      add_up(tables, "objects",
             {"1 - is_foreign", "size * (1 - is_foreign)", "is_foreign", "size * is_foreign"});
  const Sums inodes =
      add_up(tables, "inodes",
             {"extents", "CASE WHEN removed_ms > 0 THEN 1 ELSE 0 END",
              "CASE WHEN removed_ms > 0 THEN stored ELSE 0 END",
              fmt::format("CASE WHEN removed_ms = {} THEN 1 ELSE 0 END", kKeptMs),
              fmt::format("CASE WHEN removed_ms = {} THEN stored ELSE 0 END", kKeptMs)});
  return {.used = tables.get(read_quotas)[kRoot].used,
          .objects = objects[0],
          .pool_bytes = objects[1],
          .attached_files = objects[2],
          .attached_bytes = objects[3],
          .extents = inodes[0],
          .trashed = inodes[1] - inodes[3],
          .trashed_bytes = inodes[2] - inodes[4],
          .versions = inodes[3],
          .version_bytes = inodes[4],
          .sessions = tables.get(read_sessions)};
}

Usage measure_tree(const Volume& volume, const Spot& directory) {
  Usage usage{0, 1};
  walk_directories(volume.tables(), directory, [&](const Spot& spot) {
    for_each_page(volume.tables(), spot.inode.id, [&](const std::vector<Listed>& page) {
      for (const Listed& one : page) usage += {static_cast<int64_t>(one.inode.stored_bytes), 1};
    });
    return true;
  });
  return usage;
}

std::map<std::string, uint64_t> measure_pools(const Volume& volume, const Spot& spot) {
  const Tables& tables = volume.tables();
  const auto layout = volume.pool()->members().layout();
  std::map<std::string, uint64_t> pools;
  for (const PoolSpec& pool : layout->pools) pools[pool.name] = 0;
  BytesByObject objects;
  const auto add = [&](const Inode& inode) {
    if (inode.extents > 0) add_extents(tables, inode.id, objects);
    if (objects.size() >= kRowsAtOnce) add_to_pools(volume, std::exchange(objects, {}), pools);
  };
  add(spot.inode);
  if (spot.inode.is_directory()) {
    walk_directories(tables, spot, [&](const Spot& directory) {
      for_each_page(tables, directory.inode.id, [&](const std::vector<Listed>& page) {
        for (const Listed& one : page) add(one.inode);
      });
      return true;
    });
  }
  add_to_pools(volume, objects, pools);
  return pools;
}

}  // namespace headrace::volume
