#include "checkpoint/box.h"

#include <fmt/format.h>

namespace headrace::checkpoint {

uint64_t volume(const Shape& shape) {
  uint64_t product = 1;
  for (const uint64_t size : shape) product = saturate(Uint128{product} * size);
  return product;
}

bool is_within_limits(const Shape& shape) {
  return shape.size() <= kMostDimensions && volume(shape) <= kMostElements &&
         std::ranges::all_of(shape, [](uint64_t size) { return size <= kMostElements; });
}

std::string format_shape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

Shape read_shape(const Field& field) {
  Shape shape;
  for (const Field& size : field.elements()) shape.push_back(size.integer(0, kMostElements));
  if (shape.size() > kMostDimensions) {
    throw field.complaint(fmt::format("has more than {} dimensions", kMostDimensions));
  }
  return shape;
}

bool is_inside(const Box& box, const Shape& shape) {
  if (box.offset.size() != shape.size() || box.size.size() != shape.size()) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (Uint128{box.offset[axis]} + box.size[axis] > shape[axis]) return false;
  }
  return true;
}

bool overlap(const Box& a, const Box& b) {
  for (size_t axis = 0; axis < a.size.size(); ++axis) {
    if (std::max(a.offset[axis], b.offset[axis]) >=
        std::min(a.offset[axis] + a.size[axis], b.offset[axis] + b.size[axis])) {
      return false;
    }
  }
  return true;
}

Overlap::Overlap(const Box& source, const Box& target, uint64_t width)
    : run_bytes_(width), bytes_(width) {
  Pair stride{width, width};
  for (size_t axis = source.size.size(); axis-- > 0;) {
    const uint64_t begin = std::max(source.offset[axis], target.offset[axis]);
    const uint64_t count =
        std::min(source.offset[axis] + source.size[axis], target.offset[axis] + target.size[axis]) -
        begin;
    start_[kSource] += (begin - source.offset[axis]) * stride[kSource];
    start_[kTarget] += (begin - target.offset[axis]) * stride[kTarget];
    if (stride == Pair{run_bytes_, run_bytes_}) {
      run_bytes_ *= count;
    } else if (count > 1) {
      axes_.push_back({count, stride});
    }
    bytes_ *= count;
    stride = {stride[kSource] * source.size[axis], stride[kTarget] * target.size[axis]};
  }
}

uint64_t Overlap::offset(Side side, uint64_t position) const {
  if (axes_.empty()) return start_[side] + position;
  uint64_t result = start_[side] + (position % run_bytes_);
  uint64_t run = position / run_bytes_;
  for (const Axis& axis : axes_) {
    result += run % axis.count * axis.stride[side];
    run /= axis.count;
  }
  return result;
}

uint64_t Overlap::first_from(Side side, uint64_t least) const {
  if (axes_.empty()) return std::min(bytes_, least - std::min(least, start_[side]));
  Interval left{0, bytes_};
  while (left.size() > 0) {
    const uint64_t middle = left.begin + (left.size() / 2);
    left = offset(side, middle) < least ? Interval{middle + 1, left.end}
                                        : Interval{left.begin, middle};
  }
  return left.begin;
}

Interval Overlap::positions(Side side, Interval offsets) const {
  return {first_from(side, offsets.begin), first_from(side, offsets.end)};
}

}  // namespace headrace::checkpoint
