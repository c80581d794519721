// The extents of one file, in memory. They never overlap, and what none covers is a hole.
#pragma once

#include <map>
#include <vector>

#include "volume/records.h"

namespace headrace::volume {

using Extents = std::vector<Extent>;  // In order.

class ExtentMap {
 public:
  ExtentMap() = default;
  explicit ExtentMap(const Extents& extents);

  // In place of what it overlaps. It joins one before it that it continues in the same object.
  void put(const Extent& extent);
  void erase(Interval range);

  // Cut to `range`.
  Extents within(Interval range) const;
  Extents all() const { return within({0, kNever}); }

  // The first byte from `offset` on that is covered, or kNever; and the first that is not.
  uint64_t next_data(uint64_t offset) const;
  uint64_t next_hole(uint64_t offset) const;

  size_t count() const { return by_end_.size(); }
  uint64_t bytes() const { return bytes_; }
  uint64_t end() const { return by_end_.empty() ? 0 : by_end_.rbegin()->first; }

 private:
  void add(const Extent& extent);

  std::map<uint64_t, Extent> by_end_;
  uint64_t bytes_ = 0;
};

}  // namespace headrace::volume
