// The schedule's arithmetic. A rotation visits each of `period` positions once, in an order so even
// that any range of positions gets its share of any stretch of visits. Giving each source a range
// therefore mixes them, and the draws of a source, in all or by one lane, have a closed form.
#pragma once

#include <vector>

#include "base/integers.h"

namespace headrace {

struct Rotation {
  uint64_t period = 1;
  uint64_t stride = 0;  // Coprime to the period.
  uint64_t phase = 0;

  uint64_t position(uint64_t visit) const {
    return static_cast<uint64_t>(((Uint128{visit} * stride) + phase) % period);
  }

  // How many of the visits `visits.begin`, `visits.begin + every`, ... land in `range`.
  uint64_t count(Interval range, Interval visits, uint64_t every = 1) const;

  // `count` for each of the first `lanes` visits of `visits` as a start, with `every = lanes`.
  std::vector<uint64_t> count_by_lane(Interval range, Interval visits, uint32_t lanes) const;

  // The visit that is number `index`, from 0, among those that `count` counts. It must exist.
  uint64_t find(Interval range, Interval visits, uint64_t index, uint64_t every = 1) const;
};

// Rotations whose periods start near 8 and grow about 16 times, up to 2^58 or more. All approximate
// one irrational angle, chosen so that every `lanes`-th visit (a lane) and every `batch`-th visit
// (a slot) are well spread too. The golden angle fails that for Fibonacci sizes.
std::vector<Rotation> rotation_ladder(uint32_t lanes, uint32_t batch);

}  // namespace headrace
