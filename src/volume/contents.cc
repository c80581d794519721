#include "volume/contents.h"

#include <algorithm>

namespace headrace::volume {
namespace {

void check_size(const Inode& file, uint64_t size) {
  if (size > kLargestFileBytes) throw Refusal(EFBIG, file.name);
}

// The old extents that a change may touch. Those between changes that are far apart are not read.
ExtentMap read_around(Edit& edit, Id id, const Extents& extents, Interval cleared) {
  std::vector<Interval> ranges;
  for (const Extent& extent : extents) {
    if (ranges.empty() || extent.at > ranges.back().end + kObjectBytes)
      ranges.push_back({extent.at, extent.at});
    ranges.back().end = extent.end();
  }
  if (cleared.size() > 0) {
    std::erase_if(
        ranges, [&](Interval one) { return cleared.begin <= one.begin && one.end <= cleared.end; });
    ranges.push_back(cleared);
  }
  std::map<uint64_t, Extent> found;
  for (const Interval range : ranges) {
    for (const Extent& extent : edit.extents(id, range)) found.emplace(extent.at, extent);
  }
  Extents ordered;
  for (auto& [at, extent] : found) ordered.push_back(std::move(extent));
  return ExtentMap(ordered);
}

}  // namespace

const Inode& take_file(Edit& edit, Id id) {
  const Inode& file = edit.take(id);
  if (!file.is_file()) throw Refusal(file.is_directory() ? EISDIR : EINVAL, file.name);
  return file;
}

Inode& mark_modified(Edit& edit, Id id) {
  Inode& file = edit.change(id);
  file.version = std::max<uint64_t>(file.version + 1, edit.now_ns());
  file.modified = Time::from_ns(edit.now_ns());
  file.changed_ns = edit.now_ns();
  return file;
}

void replace_extents(Edit& edit, Id id, const Extents& extents, Interval cleared) {
  ExtentMap map = read_around(edit, id, extents, cleared);
  const Extents before = map.all();
  map.erase(cleared);
  for (const Extent& extent : extents) map.put(extent);
  const Extents after = map.all();
  const auto lacks = [](const Extents& among, const Extent& extent) {
    const auto found = std::ranges::lower_bound(among, extent.at, {}, &Extent::at);
    return found == among.end() || *found != extent;
  };
  for (const Extent& extent : before) {
    if (lacks(after, extent)) edit.remove_extent(id, extent);
  }
  for (const Extent& extent : after) {
    if (lacks(before, extent)) edit.add_extent(id, extent);
  }
}

void add_objects(Edit& edit, const Written& written) {
  if (!written.objects.empty() && written.session != edit.session())
    throw Refusal(EIO, "this process was silent for so long that its uploads were given up");
  for (const Object& object : written.objects) edit.add_object(object);
}

Inode& splice(Edit& edit, Id id, const Written& written) {
  take_file(edit, id);
  add_objects(edit, written);
  replace_extents(edit, id, written.extents);
  Inode& file = mark_modified(edit, id);
  if (!written.extents.empty()) file.size = std::max(file.size, written.extents.back().end());
  return file;
}

void truncate(Edit& edit, Id id, uint64_t size) {
  check_size(take_file(edit, id), size);
  replace_extents(edit, id, {}, {size, kLargestFileBytes});
  mark_modified(edit, id).size = size;
}

void punch(Edit& edit, Id id, Interval range, bool may_grow) {
  check_size(take_file(edit, id), range.end);
  replace_extents(edit, id, {}, range);
  Inode& file = mark_modified(edit, id);
  if (may_grow) file.size = std::max(file.size, range.end);
}

uint64_t clone(Edit& edit, Id from, Interval range, Id to, uint64_t offset) {
  range.end = std::min(range.end, take_file(edit, from).size);
  const Inode& target = take_file(edit, to);
  if (range.end <= range.begin) return 0;
  const Interval cleared{offset, offset + range.size()};
  check_size(target, cleared.end);
  Extents extents = ExtentMap(edit.extents(from, range)).within(range);
  int64_t growth = 0;
  for (Extent& extent : extents) {
    extent.at = extent.at - range.begin + offset;
    growth += static_cast<int64_t>(extent.length);
  }
  for (const Extent& old : edit.extents(to, cleared))
    growth -= static_cast<int64_t>(old.slice(cleared).length);
  if (target.links > 0) edit.admit(target.quota, {growth, 0}, target.name);
  replace_extents(edit, to, extents, cleared);
  Inode& file = mark_modified(edit, to);
  file.size = std::max(file.size, cleared.end);
  return range.size();
}

}  // namespace headrace::volume
