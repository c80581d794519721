#include "volume/survey.h"
#include "volume/progress.h"

#include <algorithm>
#include <charconv>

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

std::optional<Stored> parse_location(std::string_view location) {
  const auto number_after = [&](char mark) {
    Id number = 0;
    const std::string_view rest = location.substr(location.find(mark) + 1);
    std::from_chars(rest.data(), rest.data() + rest.size(), number, 16);
    return number;
  };
  const Stored stored{number_after('/'), number_after('.')};
  if (location_of(stored.object, stored.session) != location) return std::nullopt;
  return stored;
}

std::vector<std::string> keys_of(const Place& folder, const std::vector<Stored>& objects) {
  std::vector<std::string> keys;
  keys.reserve(objects.size());
  for (const Stored& one : objects)
    keys.push_back((folder / location_of(one.object, one.session)).key);
  return keys;
}

uint64_t scan_pool(const Place& folder,
                   const std::function<void(const std::vector<Stored>&)>& visit) {
  const std::string tenure = tenure_file(folder).key;
  const std::string progress = progress_file(folder).key;
  std::vector<Stored> page;
  uint64_t others = 0;
  folder.store->walk(folder.key, [&](const ObjectInfo& file) {
    if (file.is_folder || file.key == tenure || file.key == progress) return;
    const auto named = parse_location(std::string_view(file.key).substr(folder.key.size() + 1));
    if (!named) {
      ++others;
      return;
    }
    page.push_back({named->object, named->session, file.size, file.modified_ms});
    if (page.size() < kPoolPage) return;
    check_interrupt();
    visit(std::exchange(page, {}));
  });
  if (!page.empty()) visit(page);
  return others;
}

std::vector<Stored> without_rows(Scope& scope, std::vector<Stored> page) {
  std::set<Id> ids;
  for (const Stored& stored : page) ids.insert(stored.object);
  const std::map<Id, Object> rows = read_objects(scope, ids);
  std::erase_if(page, [&](const Stored& stored) {
    const auto row = rows.find(stored.object);
    return row != rows.end() && row->second.location == location_of(stored.object, stored.session);
  });
  return page;
}

}  // namespace headrace::volume
