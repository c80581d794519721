// Which rank's file has which part of a tensor. Regular sharding takes a few strips, whatever the
// number of ranks.
#pragma once

#include "checkpoint/box.h"

namespace headrace::checkpoint {

inline constexpr uint64_t kMostRanks = uint64_t{1} << 20;

struct Chunk {
  Box box;
  uint32_t rank = 0;
};

// Equal chunks side by side along one axis, on ranks at equal steps.
struct Strip {
  Chunk first;
  size_t axis = 0;
  uint64_t count = 1;
  int64_t rank_step = 0;

  Chunk chunk(uint64_t index) const;
  Box extent() const;
};

class Layout {
 public:
  // Of chunks with the same box, the lowest rank's is kept.
  Layout(Shape shape, std::vector<Chunk> chunks);
  // Refuses one that has a `flaw`.
  Layout(const Field& field, uint64_t world_size);

  Json as_json() const;
  const Shape& shape() const { return shape_; }
  uint64_t chunk_count() const;

  // Why the chunks do not make up the tensor exactly. Empty if they do.
  std::string flaw() const;

  std::vector<Chunk> overlapping(const Box& box) const;

 private:
  Shape shape_;
  std::vector<Strip> strips_;
};

}  // namespace headrace::checkpoint
