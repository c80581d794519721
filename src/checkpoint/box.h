// Rectangular parts of tensors, and where the bytes of one lie in another.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "base/json.h"

namespace headrace::checkpoint {

using Shape = std::vector<uint64_t>;

inline constexpr size_t kMostDimensions = 64;
// With this many elements in a tensor, or along a dimension, no count of bytes overflows.
inline constexpr uint64_t kMostElements = uint64_t{1} << 48;

struct Box {
  Shape offset;
  Shape size;

  auto operator<=>(const Box&) const = default;
};

// Saturates.
uint64_t volume(const Shape& shape);
bool is_within_limits(const Shape& shape);
// "[2, 3]"
std::string format_shape(const Shape& shape);
Shape read_shape(const Field& field);

inline Box whole(const Shape& shape) { return {Shape(shape.size()), shape}; }
bool is_inside(const Box& box, const Shape& shape);
bool overlap(const Box& a, const Box& b);

// The bytes that two overlapping boxes share, each box being row-major. A position counts the
// shared bytes. Its offsets in both boxes rise with it.
class Overlap {
 public:
  enum Side : std::uint8_t { kSource, kTarget };

  Overlap(const Box& source, const Box& target, uint64_t width);

  uint64_t offset(Side side, uint64_t position) const;
  // The positions whose offsets are in `offsets`.
  Interval positions(Side side, Interval offsets) const;

  // Calls `visit(position, bytes)` for each run that is contiguous on both sides.
  template <typename Visit>
  void each_run(Interval positions, const Visit& visit) const {
    for (uint64_t at = positions.begin; at < positions.end;) {
      const uint64_t bytes = std::min(run_bytes_ - (at % run_bytes_), positions.end - at);
      visit(at, bytes);
      at += bytes;
    }
  }

 private:
  using Pair = std::array<uint64_t, 2>;
  struct Axis {
    uint64_t count;
    Pair stride;
  };

  uint64_t first_from(Side side, uint64_t least) const;

  Pair start_{};
  uint64_t run_bytes_;
  uint64_t bytes_;
  std::vector<Axis> axes_;  // Those outside a run, innermost first.
};

}  // namespace headrace::checkpoint
