#include "volume/extent_map.h"

#include <algorithm>

namespace headrace::volume {

ExtentMap::ExtentMap(const Extents& extents) {
  for (const Extent& extent : extents) add(extent);
}

void ExtentMap::add(const Extent& extent) {
  by_end_.emplace_hint(by_end_.end(), extent.end(), extent);
  bytes_ += extent.length;
}

void ExtentMap::put(const Extent& extent) {
  erase({extent.at, extent.end()});
  Extent joined = extent;
  if (const auto found = by_end_.find(extent.at); found != by_end_.end()) {
    const Extent& before = found->second;
    if (extent.object != 0 && before.object == extent.object &&
        before.start + before.length == extent.start) {
      joined = {before.at, before.length + extent.length, before.object, before.start};
      bytes_ -= before.length;
      by_end_.erase(found);
    }
  }
  add(joined);
}

void ExtentMap::erase(Interval range) {
  if (range.size() == 0) return;
  auto next = by_end_.upper_bound(range.begin);
  while (next != by_end_.end() && next->second.at < range.end) {
    const Extent old = std::move(next->second);
    next = by_end_.erase(next);
    bytes_ -= old.length;
    if (old.at < range.begin) add(old.slice({0, range.begin}));
    if (old.end() > range.end) add(old.slice({range.end, kNever}));
  }
}

Extents ExtentMap::within(Interval range) const {
  Extents found;
  if (range.size() == 0) return found;
  for (auto next = by_end_.upper_bound(range.begin);
       next != by_end_.end() && next->second.at < range.end; ++next) {
    found.push_back(next->second.slice(range));
  }
  return found;
}

uint64_t ExtentMap::next_data(uint64_t offset) const {
  const auto next = by_end_.upper_bound(offset);
  return next == by_end_.end() ? kNever : std::max(offset, next->second.at);
}

uint64_t ExtentMap::next_hole(uint64_t offset) const {
  for (auto next = by_end_.upper_bound(offset); next != by_end_.end() && next->second.at <= offset;
       ++next) {
    offset = next->first;
  }
  return offset;
}

}  // namespace headrace::volume
