// Adding servers and ranges to a volume in PostgreSQL, while it is in use. No row moves. Each step
// is atomic, and whoever comes next finishes what a killed process has begun.
#pragma once

#include <optional>

#include "volume/tables.h"

namespace headrace::volume {

inline constexpr uint64_t kDefaultSplitAt = 100'000'000;
inline constexpr uint64_t kLeastSplitAt = 16;
inline constexpr uint64_t kDefaultCapacityBytes = uint64_t{1} << 40;

// Announces a range on the server, and returns the server's number. Throws kUsage for one that
// cannot serve, and kExists for one that does already.
size_t add_server(const Tables& tables, const std::string& url,
                  uint64_t capacity_bytes = kDefaultCapacityBytes);

// How many ids a range gives out before it is full.
void set_split_at(const Tables& tables, uint64_t ids);
void set_capacity(const Tables& tables, size_t server, uint64_t bytes);

// Marks an open range as full, and splits another off the last, on the server with the most room
// for each of its open ranges. It does nothing if another has done so, or there are kMostRanges.
void replace_range(const Tables& tables, size_t number);
// The same for the last range, whatever its state, when it has no id left.
void outgrow_range(const Tables& tables, size_t number);

// Opens the ranges that are announced, once everybody must know of them.
void open_ranges(const Tables& tables);

// For garbage collection: finishes what killed processes have left of commits and splits.
void tidy_partitions(const Tables& tables);

uint64_t used_bytes(const Server& server);

}  // namespace headrace::volume
