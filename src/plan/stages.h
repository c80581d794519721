// Flattens a run's edits, phases and ramps into stages: stretches of steps with constant settings.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "plan/run.h"

namespace headrace {

// Shares are fixed-point fractions of this.
inline constexpr uint64_t kWhole = uint64_t{1} << 44U;

// A run's rows are numbered from 0 in the order in which they are drawn, and go to the lanes in
// turn. A step takes the next `batch` rows and sorts them by lane, so that the slots of one rank
// always belong to the same few lanes.
struct Shape {
  uint32_t seq_len = 0;
  uint32_t batch = 0;
  uint32_t lanes = 0;
  uint64_t lane_origin = 0;     // A row of lane 0.
  uint64_t selections_key = 0;  // Changes with any source's selection, as rows then do.

  uint32_t lane_of(uint64_t row) const {
    return static_cast<uint32_t>((row - lane_origin) % lanes);
  }

  // The row in `slot` of the step that starts at `first_row`, and the reverse.
  uint64_t row_in_slot(uint64_t first_row, uint32_t slot) const;
  uint32_t slot_of_row(uint64_t first_row, uint64_t row) const;

  bool operator==(const Shape&) const = default;
};

struct Stage {
  uint64_t first_step = 0;
  uint64_t first_row = 0;
  Shape shape;
  // By source number.
  std::vector<uint64_t> shares;  // They add up to kWhole, give or take one for each source.
  std::vector<uint64_t> max_epochs;
  // The weights of the phases still to come, added up. If every source with a share retires, these
  // take over, so that no run ends with data that it was going to read.
  std::vector<uint64_t> reserve;
  // A source that an edit has removed keeps the selection that it had.
  std::shared_ptr<const std::vector<Selection>> selections;
  uint32_t balance = 1;
};

// By step, from step 0. Stages that would start past kMostRows are left out.
std::vector<Stage> flatten(const Run& run);

const Stage& stage_of_step(const std::vector<Stage>& stages, uint64_t step);

// `weights` scaled to add up to exactly kWhole; all zero if they are.
std::vector<uint64_t> normalize(std::span<const uint64_t> weights);

// The lanes of a batch: more than half of `most`, and a divisor of `batch` or the nearest thing to
// one, because the remainder is how far a lane's slots move between steps.
uint32_t choose_lanes(uint32_t batch, uint32_t most);

}  // namespace headrace
