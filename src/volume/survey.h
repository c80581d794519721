// Looks over whole tables and pools, a page at a time. Nothing here changes anything.
#pragma once

#include "volume/compaction.h"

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

// A file in the pool's folder that is named as an object is.
struct Stored {
  Id object = 0;
  Id session = 0;
  uint64_t size = 0;
  int64_t modified_ms = 0;
};

// None unless `location_of` gives exactly this.
std::optional<Stored> parse_location(std::string_view location);

std::vector<std::string> keys_of(const Place& folder, const std::vector<Stored>& objects);

// Returns how many other files there are, apart from the tenure.
uint64_t scan_pool(const Place& folder,
                   const std::function<void(const std::vector<Stored>&)>& visit);

// Those of `page` that no row names. A copy of a catalog may have given an id to another object.
std::vector<Stored> without_rows(Scope& scope, std::vector<Stored> page);

}  // namespace headrace::volume
