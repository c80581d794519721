#include "volume/attributes.h"

#include <algorithm>

#include "volume/contents.h"
#include "volume/file.h"

namespace headrace::volume {
namespace {

std::vector<std::string> names_of(Scope& scope, Id id) {
  std::vector<std::string> names;
  for (const db::Row& row :
       scope.at(id).query("SELECT name FROM @xattrs WHERE inode = $1 ORDER BY name", {id})) {
    names.push_back(row.text(0));
  }
  return names;
}

}  // namespace

Inode& change(Edit& edit, Id id, const Changes& changes) {
  if (changes.size) truncate(edit, id, *changes.size);
  Inode& inode = edit.change(id);
  inode.mode = (inode.mode & S_IFMT) | (changes.permissions.value_or(inode.mode) & ALLPERMS);
  inode.uid = changes.uid.value_or(inode.uid);
  inode.gid = changes.gid.value_or(inode.gid);
  inode.accessed = changes.accessed.value_or(inode.accessed);
  inode.modified = changes.modified.value_or(inode.modified);
  inode.changed_ns = edit.now_ns();
  return inode;
}

Inode change(Volume& volume, Id id, const Changes& changes) {
  Inode changed;
  const auto operation = [&](Edit& edit) { changed = change(edit, id, changes); };
  const bool sets_id = (changes.permissions.value_or(0) & (S_ISUID | S_ISGID)) != 0;
  if (changes.size || changes.modified || sets_id) return edit_file(volume, id, operation);
  const uint64_t mark = volume.files().mark();
  volume.session().run({.taken = {id}}, operation);
  return volume.files().with_pending(changed, mark);
}

void put_attribute(Edit& edit, Id id, std::string_view name, std::string_view value) {
  edit.writing().at(id).post(
      "INSERT INTO @xattrs VALUES ($1, $2, $3) "
      "ON CONFLICT (inode, name) DO UPDATE SET value = excluded.value",
      {id, db::Bytes{name}, db::Bytes{value}});
}

void drop_attribute(Edit& edit, Id id, std::string_view name) {
  edit.writing().at(id).post("DELETE FROM @xattrs WHERE inode = $1 AND name = $2",
                             {id, db::Bytes{name}});
}

std::optional<std::string> read_attribute(Scope& scope, Id id, std::string_view name) {
  const db::Rows rows = scope.at(id).query(
      "SELECT value FROM @xattrs WHERE inode = $1 AND name = $2", {id, db::Bytes{name}});
  return rows.empty() ? std::nullopt : std::optional(rows[0].text(0));
}

std::map<Id, std::string> read_attributes(Scope& scope, std::span<const Id> ids,
                                          std::string_view name) {
  std::map<Id, std::string> values;
  for (const auto& [range, keys] : scope.tables().by_range(ids)) {
    for (const db::Row& row :
         scope.range(range).query_in("SELECT inode, value FROM @xattrs WHERE name = $1 AND inode",
                                     {db::Bytes{name}}, keys)) {
      values[row.integer(0)] = row.text(1);
    }
  }
  return values;
}

std::string get_attribute(const Volume& volume, Id id, std::string_view name) {
  auto value = volume.tables().get([&](Scope& scope) { return read_attribute(scope, id, name); });
  if (!value) throw Refusal(ENODATA, name);
  return std::move(*value);
}

std::vector<std::string> list_attributes(const Volume& volume, Id id) {
  return volume.tables().get([&](Scope& scope) { return names_of(scope, id); });
}

void set_attribute(Volume& volume, Id id, std::string_view name, std::string_view value,
                   Setting how) {
  if (name.empty() || name.size() > kLongestName) throw Refusal(ERANGE, name);
  if (value.size() > kLargestAttributeBytes) throw Refusal(E2BIG, name);
  volume.session().run({.taken = {id}}, [&](Edit& edit) {
    const std::vector<std::string> names = names_of(edit.reading(), id);
    const bool exists = std::ranges::binary_search(names, name);
    if (exists && how == Setting::kCreate) throw Refusal(EEXIST, name);
    if (!exists && how == Setting::kReplace) throw Refusal(ENODATA, name);
    size_t bytes = name.size() + 1;
    for (const std::string& other : names) bytes += other.size() + 1;
    if (!exists && bytes > kMostAttributeNameBytes) throw Refusal(ENOSPC, name);
    edit.change(id).changed_ns = edit.now_ns();
    put_attribute(edit, id, name, value);
  });
}

void remove_attribute(Volume& volume, Id id, std::string_view name) {
  volume.session().run({.taken = {id}}, [&](Edit& edit) {
    if (!std::ranges::binary_search(names_of(edit.reading(), id), name))
      throw Refusal(ENODATA, name);
    edit.change(id).changed_ns = edit.now_ns();
    drop_attribute(edit, id, name);
  });
}

}  // namespace headrace::volume
