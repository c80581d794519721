#include "volume/pools/holds.h"

#include "volume/paths.h"
#include "volume/pools/jobs.h"
#include "volume/tree_walk.h"

namespace headrace::volume {
namespace {

void add_objects_of(const Tables& tables, const std::vector<Id>& files,
                    std::unordered_set<Id>& objects) {
  for (const auto& entry : tables.by_range(files)) {
    for (const db::Row& row : tables.get([&](Scope& scope) {
           return scope.range(entry.first)
               .query_in("SELECT DISTINCT object FROM @extents WHERE inode", {}, entry.second);
         })) {
      objects.insert(row.integer(0));
    }
  }
}

// A path that leads nowhere holds nothing, for now.
void add_path(const Tables& tables, const std::string& path, Held& held) {
  std::optional<Inode> found;
  try {
    found = tables.get([&](Scope& scope) {
      const Trail trail = resolve(scope, Path::parse(path));
      return trail.exists() ? read_inode(scope, trail.id()) : std::nullopt;
    });
  } catch (const Refusal&) {
    return;
  }
  if (!found) return;
  held.tops.insert(found->id);
  add_objects_of(tables, {found->id}, held.objects);
  if (!found->is_directory()) return;
  walk_directories(tables, {*found, path}, [&](const Spot& spot) {
    for_each_page(tables, spot.inode.id, [&](const std::vector<Listed>& page) {
      std::vector<Id> files;
      for (const Listed& one : page) {
        if (one.inode.extents > 0) files.push_back(one.inode.id);
      }
      add_objects_of(tables, files, held.objects);
    });
    return true;
  });
}

}  // namespace

void hold(const Scope& scope, const std::string& holder, const std::vector<std::string>& paths,
          int64_t until_ms) {
  const std::set<std::string_view> each(paths.begin(), paths.end());
  std::vector<db::Value> values;
  for (const std::string_view path : each)
    values.insert(values.end(), {scope.tables().volume(), holder, db::Bytes{path}, until_ms});
  db::Transaction& transaction = scope.transaction();
  transaction.post_rows(
      "INSERT INTO volume_holds VALUES", 4, db::Values(values),
      " ON CONFLICT (volume, holder, path) DO UPDATE SET until_ms = excluded.until_ms");
  transaction.post("DELETE FROM volume_holds WHERE volume = $1 AND until_ms <= $2",
                   {scope.tables().volume(), transaction.now_ms()});
  call_for(scope, kLifecycleJob);
}

void release(const Scope& scope, const std::string& holder) {
  scope.transaction().post("DELETE FROM volume_holds WHERE volume = $1 AND holder = $2",
                           {scope.tables().volume(), holder});
}

std::set<std::string> holders_in(const Scope& scope) {
  std::set<std::string> holders;
  for (const db::Row& row :
       scope.transaction().query("SELECT DISTINCT holder FROM volume_holds WHERE volume = $1",
                                 {scope.tables().volume()})) {
    holders.insert(row.text(0));
  }
  return holders;
}

Held read_held(const Volume& volume) {
  Held held;
  for (const db::Row& row : volume.tables().get([](Scope& scope) {
         return scope.transaction().query(
             "SELECT DISTINCT path FROM volume_holds WHERE volume = $1 AND until_ms > $2",
             {scope.tables().volume(), scope.transaction().now_ms()});
       })) {
    add_path(volume.tables(), row.text(0), held);
  }
  held.objects.erase(0);
  return held;
}

}  // namespace headrace::volume
