// Records from rows and to rows. Nothing here takes a lock.
#pragma once

#include <optional>

#include "volume/extent_map.h"
#include "volume/tables.h"

namespace headrace::volume {

struct Entry {
  std::string name;
  Id inode = 0;
  uint32_t type = 0;  // As in a mode.
};

// What creates and removals have done to a directory since its row was written. They go to rows
// of their own, so that its writers do not queue for one.
struct Touch {
  int64_t changed_ns = 0;
  int64_t links = 0;

  void apply_to(Inode& directory) const;
};

// The start of a query of whole rows, and its result. A directory lacks its touches.
inline constexpr std::string_view kSelectInodes =
    "SELECT id, mode, uid, gid, links, size, stored, extents, version, accessed_s, accessed_ns, "
    "modified_s, modified_ns, changed_ns, device, quota, parent, name, target, removed_ms "
    "FROM @inodes";
Inode inode_of(const db::Row& row);

inline constexpr std::string_view kSelectObjects =
    "SELECT id, size, is_foreign, location, version, sums FROM @objects";
Object object_of(const db::Row& row);

// Those that exist, by id. Directories lack their touches.
std::map<Id, Inode> read_bare_inodes(Scope& scope, const std::set<Id>& ids);
std::map<Id, Inode> read_inodes(Scope& scope, const std::set<Id>& ids);
std::optional<Inode> read_inode(Scope& scope, Id id);
Touch read_touch(Scope& scope, Id directory);

std::optional<Entry> read_entry(Scope& scope, const Name& name);
// In the order of their bytes.
std::vector<Entry> read_entries(Scope& scope, Id directory, std::string_view after, size_t most);

// Those that overlap `range`, whole. Throws kCorrupt if the bytes in a row fail their checksum.
Extents read_extents(Scope& scope, Id inode, Interval range = {0, kLargestFileBytes});

std::map<Id, Object> read_objects(Scope& scope, const std::set<Id>& ids);

void write_inodes(const RangeRows& rows, const std::vector<const Inode*>& inodes, bool are_new);
// Of inodes in that range.
void write_extents(const RangeRows& rows, const std::vector<std::pair<Id, Extent>>& extents);

}  // namespace headrace::volume
