#include "checkpoint/layout.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"

namespace headrace::checkpoint {
namespace {

constexpr uint64_t kMostChunks = 16 * kMostRanks;
constexpr uint64_t kMostComparisons = uint64_t{1} << 28;

// Orders by everything but the place along `axis`.
std::strong_ordering compare_across(const Box& a, const Box& b, size_t axis) {
  for (size_t other = 0; other < a.size.size(); ++other) {
    const auto order =
        std::pair(a.offset[other], a.size[other]) <=> std::pair(b.offset[other], b.size[other]);
    if (other != axis && std::is_neq(order)) return order;
  }
  return std::strong_ordering::equal;
}

bool extend(Strip& strip, const Chunk& chunk) {
  const Box& first = strip.first.box;
  const size_t axis = strip.axis;
  const int64_t distance = int64_t{chunk.rank} - strip.first.rank;
  if (chunk.box.size != first.size || std::is_neq(compare_across(first, chunk.box, axis)) ||
      chunk.box.offset[axis] != first.offset[axis] + (strip.count * first.size[axis]) ||
      (strip.count > 1 && distance != strip.rank_step * static_cast<int64_t>(strip.count))) {
    return false;
  }
  if (strip.count++ == 1) strip.rank_step = distance;
  return true;
}

std::vector<Strip> strips_along(size_t axis, std::vector<Chunk>& chunks) {
  std::ranges::sort(chunks, [axis](const Chunk& a, const Chunk& b) {
    const auto order = compare_across(a.box, b.box, axis);
    return std::is_neq(order) ? std::is_lt(order) : a.box < b.box;
  });
  std::vector<Strip> strips;
  for (const Chunk& chunk : chunks) {
    if (strips.empty() || !extend(strips.back(), chunk)) strips.push_back({chunk, axis});
  }
  return strips;
}

Strip read_strip(const Field& field, const Shape& shape, uint64_t world_size) {
  Strip strip{{{read_shape(field["offset"]), read_shape(field["size"])},
               static_cast<uint32_t>(field["rank"].integer(0, world_size - 1))}};
  if (!is_inside(strip.first.box, shape) || volume(strip.first.box.size) == 0) {
    throw field.complaint("is not a part of the tensor");
  }
  if (const auto count = field.find("count"); count && !shape.empty()) {
    strip.axis = field["axis"].integer(0, shape.size() - 1);
    const Box& box = strip.first.box;
    strip.count = count->integer(
        2,
        std::min(kMostChunks, (shape[strip.axis] - box.offset[strip.axis]) / box.size[strip.axis]));
    const int64_t distance =
        static_cast<int64_t>(field["last_rank"].integer(0, world_size - 1)) - strip.first.rank;
    const auto steps = static_cast<int64_t>(strip.count - 1);
    if (distance % steps != 0) throw field.complaint("has ranks at unequal steps");
    strip.rank_step = distance / steps;
  }
  return strip;
}

// The axis along which the boxes differ most, so that a sweep compares few pairs.
size_t most_varied_axis(const std::vector<Box>& boxes) {
  std::pair<size_t, size_t> best;
  for (size_t axis = 0; axis < boxes[0].size.size(); ++axis) {
    std::set<uint64_t> offsets;
    for (const Box& box : boxes) offsets.insert(box.offset[axis]);
    best = std::max(best, {offsets.size(), axis});
  }
  return best.second;
}

std::string find_overlap(std::vector<Box> boxes) {
  if (boxes.size() < 2) return "";
  if (boxes[0].size.empty()) return "its parts overlap";
  const size_t axis = most_varied_axis(boxes);
  std::ranges::sort(boxes, {}, [axis](const Box& box) { return box.offset[axis]; });
  uint64_t comparisons = 0;
  for (auto a = boxes.begin(); a != boxes.end(); ++a) {
    for (auto b = a + 1; b != boxes.end() && b->offset[axis] < a->offset[axis] + a->size[axis];
         ++b) {
      if (++comparisons > kMostComparisons) return "its parts are too many and too irregular";
      if (overlap(*a, *b)) {
        return fmt::format("its parts at {} and {} overlap", format_shape(a->offset),
                           format_shape(b->offset));
      }
    }
  }
  return "";
}

}  // namespace

Chunk Strip::chunk(uint64_t index) const {
  Chunk result = first;
  if (index > 0) result.box.offset[axis] += index * first.box.size[axis];
  result.rank = static_cast<uint32_t>(first.rank + (static_cast<int64_t>(index) * rank_step));
  return result;
}

Box Strip::extent() const {
  Box box = first.box;
  if (count > 1) box.size[axis] *= count;
  return box;
}

Layout::Layout(Shape shape, std::vector<Chunk> chunks) : shape_(std::move(shape)) {
  std::erase_if(chunks, [](const Chunk& chunk) { return volume(chunk.box.size) == 0; });
  std::ranges::sort(chunks, [](const Chunk& a, const Chunk& b) {
    return std::tie(a.box, a.rank) < std::tie(b.box, b.rank);
  });
  chunks.erase(std::ranges::unique(chunks, {}, &Chunk::box).begin(), chunks.end());
  for (const Chunk& chunk : chunks) strips_.push_back({chunk});
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (std::ranges::all_of(chunks, [axis](const Chunk& c) { return c.box.offset[axis] == 0; })) {
      continue;
    }
    std::vector<Strip> strips = strips_along(axis, chunks);
    if (strips.size() < strips_.size()) strips_ = std::move(strips);
  }
}

Layout::Layout(const Field& field, uint64_t world_size) : shape_(read_shape(field["shape"])) {
  if (!is_within_limits(shape_)) throw field["shape"].complaint("is too large");
  for (const Field& strip : field["strips"].elements()) {
    strips_.push_back(read_strip(strip, shape_, world_size));
  }
  if (const std::string why = flaw(); !why.empty()) throw field.complaint("is wrong: " + why);
}

Json Layout::as_json() const {
  Json strips = Json::array();
  for (const Strip& strip : strips_) {
    Json& added = strips.emplace_back(Json{{"offset", strip.first.box.offset},
                                           {"size", strip.first.box.size},
                                           {"rank", strip.first.rank}});
    if (strip.count == 1) continue;
    added["axis"] = strip.axis;
    added["count"] = strip.count;
    added["last_rank"] = strip.chunk(strip.count - 1).rank;
  }
  return {{"shape", shape_}, {"strips", std::move(strips)}};
}

uint64_t Layout::chunk_count() const {
  uint64_t count = 0;
  for (const Strip& strip : strips_) count += strip.count;
  return count;
}

std::string Layout::flaw() const {
  if (chunk_count() > kMostChunks) {
    return fmt::format("it has more than {} parts", format_count(kMostChunks));
  }
  std::vector<Box> boxes;
  Uint128 covered = 0;
  for (const Strip& strip : strips_) covered += volume(boxes.emplace_back(strip.extent()).size);
  if (std::string why = find_overlap(std::move(boxes)); !why.empty()) return why;
  if (covered == volume(shape_)) return "";
  return fmt::format("its parts have {} of its {} elements", format_count(saturate(covered)),
                     format_count(volume(shape_)));
}

std::vector<Chunk> Layout::overlapping(const Box& box) const {
  std::vector<Chunk> chunks;
  for (const Strip& strip : strips_) {
    if (!overlap(strip.extent(), box)) continue;
    Interval indexes{0, 1};
    if (strip.count > 1) {
      const uint64_t start = strip.first.box.offset[strip.axis];
      const uint64_t size = strip.first.box.size[strip.axis];
      const uint64_t begin = box.offset[strip.axis];
      indexes = {(std::max(begin, start) - start) / size,
                 std::min(strip.count, divide_up(begin + box.size[strip.axis] - start, size))};
    }
    for (uint64_t i = indexes.begin; i < indexes.end; ++i) chunks.push_back(strip.chunk(i));
  }
  return chunks;
}

}  // namespace headrace::checkpoint
