// Looks over whole tables and pools, a page at a time. Nothing here changes anything.
#pragma once

#include "volume/compaction.h"
#include "volume/pools/placement.h"

namespace headrace::volume {

// Calls `visit` with each page of each range's rows, outside any transaction. `query` gives up to
// $2 rows whose first column is above $1, in the order of that column.
void scan_rows(const Tables& tables, std::string_view query, size_t page_rows,
               const std::function<void(const db::Rows&)>& visit);

struct SessionRow {
  Id id = 0;
  int64_t beat_ms = 0;
  int64_t lease_ms = 0;
  std::string host;  // And the process's id.
  int64_t silent_ms = 0;

  bool is_live() const { return silent_ms <= lease_ms; }
};

std::vector<SessionRow> read_sessions(Scope& scope);

// Those of `objects` that an extent uses, whatever their counts say.
std::set<Id> used_objects(Scope& scope, const std::set<Id>& objects);

// In the order of their starts. If there are more than `most`, it gives some more than that.
std::vector<Use> read_uses(Scope& scope, Id object, size_t most);

// A file in a member's folder that is named as a shard is.
struct Stored {
  MemberId member = 0;
  ShardName name;
  uint64_t size = 0;
  int64_t modified_ms = 0;
};

// Returns how many other files there are, apart from the member's marks.
uint64_t scan_member(MemberId member, const Place& folder,
                     const std::function<void(const std::vector<Stored>&)>& visit);

// The files that an object's row names. None if the row is damaged.
std::vector<Stored> shards_of(const Object& object);
// Whether it is one of them. If the row is damaged, it may be.
bool is_shard_of(const Stored& stored, const Object& object);

// Those of `page` that no row names. A copy of a catalog may have given an id to another object.
std::vector<Stored> without_rows(Scope& scope, std::vector<Stored> page);

}  // namespace headrace::volume
