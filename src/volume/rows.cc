#include "volume/rows.h"

#include <algorithm>

#include "base/checksum.h"

namespace headrace::volume {
namespace {

// Calls `take` with each row that has one of `ids` in the last column of `head`.
template <typename Take>
void select_by_id(Scope& scope, std::string_view head, const std::set<Id>& ids, const Take& take) {
  // The last id may be in a range that this process does not know yet.
  if (ids.size() > 1) scope.tables().range_of(*ids.rbegin());
  for (auto next = ids.begin(); next != ids.end();) {
    const RangeRows rows = scope.at(*next);
    std::vector<db::Value> keys;
    do {
      keys.emplace_back(*next++);
    } while (next != ids.end() && *next < rows.range().end);
    for (const db::Row& row : rows.query_in(head, {}, keys)) take(row);
  }
}

uint64_t count_of(const db::Row& row, size_t column) { return row.integer(column); }
uint32_t word_of(const db::Row& row, size_t column) {
  return static_cast<uint32_t>(row.integer(column));
}

}  // namespace

void Touch::apply_to(Inode& directory) const {
  if (changed_ns == 0) return;
  directory.modified = Time::from_ns(changed_ns);
  directory.changed_ns = std::max(directory.changed_ns, changed_ns);
  directory.links += links;
}

Inode inode_of(const db::Row& row) {
  return {.id = count_of(row, 0),
          .mode = word_of(row, 1),
          .uid = word_of(row, 2),
          .gid = word_of(row, 3),
          .links = count_of(row, 4),
          .size = count_of(row, 5),
          .stored_bytes = count_of(row, 6),
          .extents = count_of(row, 7),
          .version = count_of(row, 8),
          .accessed = {row.integer(9), row.integer(10)},
          .modified = {row.integer(11), row.integer(12)},
          .changed_ns = row.integer(13),
          .device = count_of(row, 14),
          .quota = count_of(row, 15),
          .parent = count_of(row, 16),
          .name = row.text(17),
          .target = row.text(18),
          .removed_ms = row.integer(19)};
}

Object object_of(const db::Row& row) {
  return {count_of(row, 0), count_of(row, 1), row.integer(2) != 0,
          row.text(3),      row.text(4),      row.text(5)};
}

std::map<Id, Inode> read_bare_inodes(Scope& scope, const std::set<Id>& ids) {
  const std::string head = std::string(kSelectInodes) + " WHERE id";
  std::map<Id, Inode> inodes;
  select_by_id(scope, head, ids,
               [&](const db::Row& row) { inodes.emplace(row.integer(0), inode_of(row)); });
  return inodes;
}

std::map<Id, Inode> read_inodes(Scope& scope, const std::set<Id>& ids) {
  std::map<Id, Inode> inodes = read_bare_inodes(scope, ids);
  std::set<Id> directories;
  for (const auto& [id, inode] : inodes) {
    if (inode.is_directory()) directories.insert(id);
  }
  std::map<Id, Touch> touches;
  select_by_id(scope, "SELECT directory, changed_ns, links FROM @touches WHERE directory",
               directories, [&](const db::Row& row) {
                 Touch& touch = touches[row.integer(0)];
                 touch = {std::max(touch.changed_ns, row.integer(1)), touch.links + row.integer(2)};
               });
  for (const auto& [id, touch] : touches) touch.apply_to(inodes.at(id));
  return inodes;
}

std::optional<Inode> read_inode(Scope& scope, Id id) {
  std::map<Id, Inode> found = read_inodes(scope, {id});
  return found.empty() ? std::nullopt : std::optional(std::move(found.begin()->second));
}

Touch read_touch(Scope& scope, Id directory) {
  Touch touch;
  for (const db::Row& row : scope.at(directory).query(
           "SELECT changed_ns, links FROM @touches WHERE directory = $1", {directory})) {
    touch = {std::max(touch.changed_ns, row.integer(0)), touch.links + row.integer(1)};
  }
  return touch;
}

std::optional<Entry> read_entry(Scope& scope, const Name& name) {
  const db::Rows rows =
      scope.at(name.directory)
          .query("SELECT inode, type FROM @entries WHERE parent = $1 AND name = $2",
                 {name.directory, db::Bytes{name.text}});
  if (rows.empty()) return std::nullopt;
  return Entry{name.text, count_of(rows[0], 0), word_of(rows[0], 1)};
}

std::vector<Entry> read_entries(Scope& scope, Id directory, std::string_view after, size_t most) {
  std::vector<Entry> entries;
  for (const db::Row& row : scope.at(directory).query(
           "SELECT name, inode, type FROM @entries WHERE parent = $1 AND name > $2 "
           "ORDER BY name LIMIT $3",
           {directory, db::Bytes{after}, most})) {
    entries.push_back({row.text(0), count_of(row, 1), word_of(row, 2)});
  }
  return entries;
}

Extents read_extents(Scope& scope, Id inode, Interval range) {
  const RangeRows rows = scope.at(inode);
  const db::Rows found =
      range.begin == 0 ? rows.query(
                             "SELECT at, length, object, start, bytes FROM @extents "
                             "WHERE inode = $1 AND at < $2 ORDER BY at",
                             {inode, range.end})
                       : rows.query(
                             "SELECT at, length, object, start, bytes FROM @extents "
                             "WHERE inode = $1 AND at < $3 AND at + length > $2 AND at >= coalesce("
                             "(SELECT at FROM @extents WHERE inode = $1 AND at <= $2 "
                             "ORDER BY at DESC LIMIT 1), $2) ORDER BY at",
                             {inode, range.begin, range.end});
  Extents extents;
  for (const db::Row& row : found) {
    Extent& extent = extents.emplace_back(
        Extent{count_of(row, 0), count_of(row, 1), count_of(row, 2), count_of(row, 3)});
    if (extent.object != 0) continue;
    // In place of a start, the row has the checksum.
    if (row.text(4).size() != extent.length || crc32c(row.text(4)) != extent.start) {
      throw Error(Code::kCorrupt, "{}: the bytes of inode {} from {} on are damaged in {}",
                  scope.tables().name(), inode, extent.at, scope.tables().database().name());
    }
    extent.start = 0;
    extent.bytes = std::make_shared<std::string>(row.text(4));
  }
  return extents;
}

std::map<Id, Object> read_objects(Scope& scope, const std::set<Id>& ids) {
  const std::string head = std::string(kSelectObjects) + " WHERE id";
  std::map<Id, Object> objects;
  select_by_id(scope, head, ids,
               [&](const db::Row& row) { objects.emplace(row.integer(0), object_of(row)); });
  return objects;
}

void write_inodes(const RangeRows& rows, const std::vector<const Inode*>& inodes, bool are_new) {
  constexpr size_t kWidth = 20;
  std::vector<db::Value> values;
  values.reserve(inodes.size() * kWidth);
  for (const Inode* i : inodes) {
    values.insert(values.end(), {i->id,
                                 i->mode,
                                 i->uid,
                                 i->gid,
                                 i->links,
                                 i->size,
                                 i->stored_bytes,
                                 i->extents,
                                 i->version,
                                 i->accessed.seconds,
                                 i->accessed.nanoseconds,
                                 i->modified.seconds,
                                 i->modified.nanoseconds,
                                 i->changed_ns,
                                 i->device,
                                 i->quota,
                                 i->parent,
                                 db::Bytes{i->name},
                                 db::Bytes{i->target},
                                 i->removed_ms});
  }
  rows.post_rows(
      "INSERT INTO @inodes VALUES", kWidth, values,
      are_new ? ""
              : " ON CONFLICT (id) DO UPDATE SET mode = excluded.mode, uid = excluded.uid, "
                "gid = excluded.gid, links = excluded.links, size = excluded.size, "
                "stored = excluded.stored, extents = excluded.extents, version = excluded.version, "
                "accessed_s = excluded.accessed_s, accessed_ns = excluded.accessed_ns, "
                "modified_s = excluded.modified_s, modified_ns = excluded.modified_ns, "
                "changed_ns = excluded.changed_ns, quota = excluded.quota, "
                "parent = excluded.parent, name = excluded.name, removed_ms = excluded.removed_ms");
}

void write_extents(const RangeRows& rows, const std::vector<std::pair<Id, Extent>>& extents) {
  std::vector<db::Value> values;
  for (const auto& [inode, extent] : extents) {
    values.insert(values.end(), {inode, extent.at, extent.length, extent.object});
    if (extent.object != 0) {
      values.insert(values.end(), {extent.start, nullptr});
    } else {
      values.insert(values.end(),
                    {crc32c(extent.inline_bytes()), db::Bytes{extent.inline_bytes()}});
    }
  }
  rows.post_rows("INSERT INTO @extents VALUES", 6, values);
}

}  // namespace headrace::volume
