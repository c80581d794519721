// How an Edit's changes become statements. Tables, ranges and keys come in one order in every
// transaction, so that the locks on rows cannot make two wait for each other.
#include <ranges>

#include "volume/edit.h"

namespace headrace::volume {
namespace {

// Sessions that share a slot queue for its rows, from writing them until they commit.
constexpr Id kSlots = 32;

// The part of a map that a range has. `key` makes the least key of an id.
template <typename Map, typename Key>
auto part_of(Map& map, const Range& range, const Key& key) {
  return std::ranges::subrange(map.lower_bound(key(range.first)), map.lower_bound(key(range.end)));
}

template <typename Map>
auto part_of(Map& map, const Range& range) {
  return part_of(map, range, [](Id id) { return id; });
}

std::pair<Id, uint64_t> first_extent(Id id) { return {id, 0}; }

}  // namespace

void Edit::flush_inodes(const RangeRows& rows) {
  std::vector<const Inode*> added;
  std::vector<const Inode*> changed;
  for (auto& [id, one] : part_of(inodes_, rows.range())) {
    if (one.state == State::kClean) continue;
    (one.state == State::kNew ? added : changed).push_back(&one.inode);
    one.state = State::kClean;
    if (std::exchange(one.has_touch_rows, false))
      rows.post("DELETE FROM @touches WHERE directory = $1", {id});
  }
  write_inodes(rows, added, true);
  write_inodes(rows, changed, false);
}

void Edit::flush_entries(const RangeRows& rows) {
  std::vector<db::Value> added;
  for (auto& [name, one] : part_of(entries_, rows.range(), [](Id id) { return Name{id, ""}; })) {
    if (!std::exchange(one.is_changed, false)) continue;
    const db::Bytes text{name.text};
    if (std::exchange(one.is_stored, one.entry.has_value()))
      rows.post("DELETE FROM @entries WHERE parent = $1 AND name = $2", {name.directory, text});
    if (one.entry)
      added.insert(added.end(), {name.directory, text, one.entry->inode, one.entry->type});
  }
  rows.post_rows("INSERT INTO @entries VALUES", 4, added);
}

void Edit::flush_extents(const RangeRows& rows) {
  const auto removed = part_of(removed_extents_, rows.range(), first_extent);
  for (auto next = removed.begin(); next != removed.end();) {
    const Id inode = next->first;
    std::vector<db::Value> offsets;
    for (; next != removed.end() && next->first == inode; ++next)
      offsets.emplace_back(next->second);
    rows.query_in("DELETE FROM @extents WHERE inode = $1 AND at", {inode}, offsets);
  }
  std::vector<std::pair<Id, Extent>> added;
  for (const auto& [key, extent] : part_of(added_extents_, rows.range(), first_extent))
    added.emplace_back(key.first, extent);
  write_extents(rows, added);
}

void Edit::flush() {
  if (std::exchange(flushed_changes_, changes_) == changes_) return;
  std::set<size_t> ranges;
  for (const Id id : changed_) ranges.insert(scope_.tables().range_of(id).number);
  for (const size_t number : ranges) {
    const RangeRows rows = scope_.range(number);
    flush_inodes(rows);
    flush_entries(rows);
    flush_extents(rows);
  }
  removed_extents_.clear();
  added_extents_.clear();
}

void Edit::flush_objects(const RangeRows& rows) {
  std::vector<db::Value> added;
  for (const auto& [id, object] : part_of(added_objects_, rows.range())) {
    const int64_t live = std::exchange(references_[id], 0);
    added.insert(added.end(),
                 {id, object.size, live, live == 0 ? now_ms() : 0, object.is_foreign,
                  db::Bytes{object.location}, db::Bytes{object.version}, db::Bytes{object.sums}});
  }
  rows.post_rows("INSERT INTO @objects VALUES", 8, added);
  // Objects that change alike, as those of a long file do, share a statement.
  const auto changed = part_of(references_, rows.range());
  for (auto next = changed.begin(); next != changed.end();) {
    const int64_t bytes = next->second;
    std::vector<db::Value> ids;
    for (; next != changed.end() && next->second == bytes; ++next) ids.emplace_back(next->first);
    if (bytes == 0) continue;
    rows.query_in(
        "UPDATE @objects SET live = live + $1, "
        "dropped_ms = CASE WHEN live + $1 = 0 THEN $2 ELSE 0 END WHERE id",
        {bytes, now_ms()}, ids);
  }
}

void Edit::flush_deltas(const RangeRows& rows) {
  const Id slot = session_ % kSlots;
  std::vector<db::Value> values;
  for (const auto& [directory, touch] : part_of(touches_, rows.range()))
    values.insert(values.end(), {directory, slot, touch.changed_ns, touch.links});
  rows.post_rows("INSERT INTO @touches VALUES", 4, values,
                 " ON CONFLICT (directory, slot) DO UPDATE SET changed_ns = excluded.changed_ns, "
                 "links = @touches.links + excluded.links");
  values.clear();
  for (const auto& [key, usage] : usage_) {
    if (key.first == rows.range().number && usage != Usage())
      values.insert(values.end(), {key.second, slot, usage.bytes, usage.inodes});
  }
  rows.post_rows("INSERT INTO @usage VALUES", 4, values,
                 " ON CONFLICT (quota, slot) DO UPDATE SET bytes = @usage.bytes + excluded.bytes, "
                 "inodes = @usage.inodes + excluded.inodes");
}

void Edit::finish() {
  flush();
  for (const auto& [id, object] : added_objects_) scope_.at(id);
  for (const auto& [id, bytes] : references_) scope_.at(id);
  for (const auto& [key, usage] : usage_) scope_.range(key.first);
  for (const size_t number : scope_.joined()) flush_objects(scope_.range(number));
  for (const size_t number : scope_.joined()) flush_deltas(scope_.range(number));
}

}  // namespace headrace::volume
