#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "plan/rotation.h"
#include "plan/stages.h"
#include "support/dice.h"

namespace headrace {
namespace {

TEST(Random, IsSplitMix64) {
  // The generator's published first outputs for the seed 1234567.
  EXPECT_EQ(mix(1234567, 0), 6457827717110365317U);
  EXPECT_EQ(mix(1234567, 1), 3203168211198807973U);
}

TEST(Permutation, IsABijectionWithItsInverse) {
  for (const uint64_t size : {1, 2, 3, 63, 64, 65, 1000, 4097}) {
    const Permutation permutation(size, size * 7);
    std::set<uint64_t> seen;
    for (uint64_t i = 0; i < size; ++i) {
      ASSERT_LT(permutation(i), size);
      ASSERT_EQ(permutation.inverse(permutation(i)), i);
      seen.insert(permutation(i));
    }
    EXPECT_EQ(seen.size(), size);
  }
}

TEST(Permutation, SendsNeighboursAnywhere) {
  constexpr uint64_t kSize = 10;
  std::vector<int> pairs(kSize * kSize);
  for (uint64_t key = 0; key < 90'000; ++key) {
    const Permutation permutation(kSize, mix(1, key));
    ++pairs[(permutation(0) * kSize) + permutation(1)];
  }
  for (uint64_t i = 0; i < pairs.size(); ++i) {
    EXPECT_NEAR(pairs[i], i / kSize == i % kSize ? 0 : 1000, 150) << i;
  }
}

TEST(Rotation, CountsAndFindsWhatAWalkDoes) {
  for (uint64_t seed = 0; seed < seeds(300); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const auto lanes = static_cast<uint32_t>(dice.between(1, 20));
    const std::vector<Rotation> ladder = rotation_ladder(lanes, lanes);
    Rotation rotation = ladder[dice.between(0, ladder.size() - 1)];
    rotation.phase = dice.between(0, rotation.period - 1);
    Interval range{dice.between(0, rotation.period), 0};
    range.end = dice.between(
        range.begin, std::min(rotation.period, dice.one_in(3) ? range.begin + 500 : kNever));
    Interval visits{dice.between(0, rotation.period), 0};
    visits.end = std::min(rotation.period, visits.begin + dice.between(0, 6000));

    std::vector<std::vector<uint64_t>> hits(lanes);
    for (uint64_t visit = visits.begin; visit < visits.end; ++visit) {
      if (range.contains(rotation.position(visit))) {
        hits[(visit - visits.begin) % lanes].push_back(visit);
      }
    }
    const std::vector<uint64_t> counts = rotation.count_by_lane(range, visits, lanes);
    for (uint32_t lane = 0; lane < lanes; ++lane) {
      const Interval own{visits.begin + lane, visits.end};
      ASSERT_EQ(counts[lane], hits[lane].size());
      ASSERT_EQ(rotation.count(range, own, lanes), hits[lane].size());
      if (hits[lane].empty()) continue;
      const uint64_t index = dice.between(0, hits[lane].size() - 1);
      ASSERT_EQ(rotation.find(range, own, index, lanes), hits[lane][index]);
    }
  }
}

TEST(Rotation, CountsAWholeHugePeriodExactly) {
  for (const Rotation& rotation : rotation_ladder(256, 512)) {
    ASSERT_EQ(std::gcd(rotation.period, rotation.stride), 1U);
    const Interval range{rotation.period / 7, rotation.period / 2};
    EXPECT_EQ(rotation.count(range, {0, rotation.period}), range.size());
    const auto counts = rotation.count_by_lane(range, {0, rotation.period}, 256);
    EXPECT_EQ(std::reduce(counts.begin(), counts.end()), range.size());
  }
}

TEST(Shape, SlotsAreTheStepsRowsSortedByLane) {
  for (const uint32_t batch : {1, 7, 256, 257, 512, 1000, 2056, 4093, 16384}) {
    const Shape shape{.batch = batch, .lanes = choose_lanes(batch, 256), .lane_origin = 5};
    for (uint64_t first = 5; first < 5 + (uint64_t{300} * batch); first += uint64_t{23} * batch) {
      std::pair<uint32_t, uint64_t> last{0, 0};
      for (uint32_t slot = 0; slot < batch; ++slot) {
        const uint64_t row = shape.row_in_slot(first, slot);
        ASSERT_LT(row - first, batch);
        ASSERT_EQ(shape.slot_of_row(first, row), slot);
        ASSERT_LT(std::exchange(last, {shape.lane_of(row), row}),
                  std::pair(shape.lane_of(row), row));
      }
    }
  }
}

}  // namespace
}  // namespace headrace
