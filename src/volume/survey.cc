#include "volume/survey.h"

#include <algorithm>

#include "volume/progress.h"

namespace headrace::volume {
namespace {

constexpr size_t kPoolPage = 512;

}  // namespace

void scan_rows(const Tables& tables, std::string_view query, size_t page_rows,
               const std::function<void(const db::Rows&)>& visit) {
  for (const Range& range : tables.ranges()) {
    for (int64_t after = -1;;) {
      check_interrupt();
      const db::Rows page = tables.get(
          [&](Scope& scope) { return scope.range(range.number).query(query, {after, page_rows}); });
      if (page.empty()) break;
      visit(page);
      if (page.size() < page_rows) break;
      after = page.back().integer(0);
    }
  }
}

std::vector<SessionRow> read_sessions(Scope& scope) {
  std::vector<SessionRow> sessions;
  const int64_t now = scope.transaction().now_ms();
  for (const db::Row& row :
       scope.range(0).query("SELECT id, beat_ms, lease_ms, host FROM @sessions ORDER BY host")) {
    sessions.push_back({static_cast<Id>(row.integer(0)), row.integer(1), row.integer(2),
                        row.text(3), std::max<int64_t>(now - row.integer(1), 0)});
  }
  return sessions;
}

std::set<Id> used_objects(Scope& scope, const std::set<Id>& objects) {
  const std::vector<db::Value> keys(objects.begin(), objects.end());
  std::set<Id> used;
  for (const Range& range : scope.tables().ranges()) {
    for (const db::Row& row :
         scope.range(range.number)
             .query_in("SELECT DISTINCT object FROM @extents WHERE object > 0 AND object", {},
                       keys)) {
      used.insert(row.integer(0));
    }
  }
  return used;
}

std::vector<Use> read_uses(Scope& scope, Id object, size_t most) {
  std::vector<Use> uses;
  for (const Range& range : scope.tables().ranges()) {
    if (uses.size() > most) break;
    for (const db::Row& row : scope.range(range.number)
                                  .query("SELECT inode, at, length, start FROM @extents "
                                         "WHERE object > 0 AND object = $1 LIMIT $2",
                                         {object, most + 1})) {
      const auto cell = [&](size_t column) -> uint64_t { return row.integer(column); };
      uses.push_back({cell(0), {cell(1), cell(2), object, cell(3)}});
    }
  }
  std::ranges::sort(uses, {}, [](const Use& use) { return use.extent.start; });
  return uses;
}

uint64_t scan_member(MemberId member, const Place& folder,
                     const std::function<void(const std::vector<Stored>&)>& visit) {
  const std::set<std::string> marks = {tenure_file(folder).key, member_file(folder).key,
                                       progress_file(folder).key};
  std::vector<Stored> page;
  uint64_t others = 0;
  folder.store->walk(folder.key, [&](const ObjectInfo& file) {
    if (file.is_folder || marks.contains(file.key)) return;
    const auto name = ShardName::parse(std::string_view(file.key).substr(folder.key.size() + 1));
    if (!name) {
      ++others;
      return;
    }
    page.push_back({member, *name, file.size, file.modified_ms});
    if (page.size() < kPoolPage) return;
    check_interrupt();
    visit(std::exchange(page, {}));
  });
  if (!page.empty()) visit(page);
  return others;
}

std::vector<Stored> shards_of(const Object& object) {
  std::vector<Stored> shards;
  if (object.is_foreign) return shards;
  try {
    const Placement placement = Placement::decode(object.version);
    const Striping striping{placement.scheme, object.size};
    for (unsigned shard = 0; const std::optional<Holding>& holding : placement.holdings) {
      if (holding)
        shards.push_back(
            {holding->member, placement.name_of(object, shard), striping.shard_bytes(shard)});
      ++shard;
    }
  } catch (const Error&) {
    shards.clear();
  }
  return shards;
}

bool is_shard_of(const Stored& stored, const Object& object) {
  if (object.is_foreign) return false;
  const std::vector<Stored> shards = shards_of(object);
  if (shards.empty()) return !object.version.starts_with('@');
  return std::ranges::any_of(shards, [&](const Stored& shard) {
    return shard.member == stored.member && shard.name == stored.name;
  });
}

std::vector<Stored> without_rows(Scope& scope, std::vector<Stored> page) {
  std::set<Id> ids;
  for (const Stored& stored : page) ids.insert(stored.name.object);
  const std::map<Id, Object> rows = read_objects(scope, ids);
  std::erase_if(page, [&](const Stored& stored) {
    const auto row = rows.find(stored.name.object);
    return row != rows.end() && is_shard_of(stored, row->second);
  });
  return page;
}

}  // namespace headrace::volume
