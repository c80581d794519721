#include "plan/rotation.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace headrace {
namespace {

// The sum of floor((slope * i + offset) / divisor) for i in [0, terms), modulo 2^64, by Euclid's
// reduction. Only differences of such sums are used, and those are exact.
uint64_t floor_sum(uint64_t terms, uint64_t divisor, uint64_t slope, uint64_t offset) {
  uint64_t sum = 0;
  while (true) {
    const uint64_t pairs = terms % 2 == 0 ? terms / 2 * (terms - 1) : (terms - 1) / 2 * terms;
    sum += (pairs * (slope / divisor)) + (terms * (offset / divisor));
    slope %= divisor;
    const Uint128 top = (Uint128{slope} * terms) + (offset % divisor);
    if (top < divisor) return sum;
    const auto low = static_cast<uint64_t>(top);
    terms = top == low ? low / divisor : static_cast<uint64_t>(top / divisor);
    offset = low - (terms * divisor);
    std::swap(divisor, slope);
  }
}

uint64_t multiply(uint64_t a, uint64_t b, uint64_t modulus) {
  return static_cast<uint64_t>(Uint128{a} * b % modulus);
}

uint64_t add(uint64_t a, uint64_t b, uint64_t modulus) {
  return a + b >= modulus ? a + b - modulus : a + b;
}

uint64_t modular_inverse(uint64_t value, uint64_t modulus) {
  int64_t factor = 0;
  int64_t next = 1;
  for (uint64_t remainder = modulus; value != 0;) {
    factor = std::exchange(next, factor - (static_cast<int64_t>(remainder / value) * next));
    remainder = std::exchange(value, remainder % value);
  }
  return static_cast<uint64_t>(factor < 0 ? factor + static_cast<int64_t>(modulus) : factor);
}

// Walking this many visits costs about as much as one closed form.
constexpr uint64_t kWalkedVisits = 96;

constexpr unsigned kFreeQuotients = 12;

// The convergents of the continued fraction whose first quotients are 1 or 2, by the bits of
// `pattern`, and whose others are 1, up to the first with a period of `least_period`.
std::vector<Rotation> convergents(uint32_t pattern, uint64_t least_period) {
  std::vector<Rotation> result;
  Rotation before{.period = 0, .stride = 1};
  Rotation last{.period = 1, .stride = 0};
  for (; last.period < least_period; pattern >>= 1U) {
    const uint64_t quotient = 1 + (pattern & 1U);
    before = std::exchange(last, {.period = (quotient * last.period) + before.period,
                                  .stride = (quotient * last.stride) + before.stride});
    result.push_back(last);
  }
  return result;
}

// How near every `every`-th visit comes to repeating itself within a few hundred visits: the
// largest quotient that leads to a short period. 1 is the best possible.
uint64_t resonance(const Rotation& angle, uint64_t every) {
  constexpr uint64_t kShortPeriod = 256;
  uint64_t numerator = multiply(angle.stride, every, angle.period);
  uint64_t denominator = angle.period;
  uint64_t worst = 0;
  for (uint64_t period = 1, before = 0; period < kShortPeriod;) {
    if (numerator == 0) return kNever;
    const uint64_t quotient = denominator / numerator;
    worst = std::max(worst, quotient);
    denominator = std::exchange(numerator, denominator % numerator);
    before = std::exchange(period, (quotient * period) + before);
  }
  return worst;
}

}  // namespace

uint64_t Rotation::count(Interval range, Interval visits, uint64_t every) const {
  if (visits.begin >= visits.end || range.size() == 0) return 0;
  const uint64_t terms = divide_up(visits.size(), every);
  if (range.size() == period) return terms;
  const uint64_t slope = multiply(stride, every, period);
  uint64_t at = position(visits.begin);
  if (terms <= kWalkedVisits) {
    uint64_t hits = 0;
    for (uint64_t i = 0; i < terms; ++i, at = add(at, slope, period)) {
      hits += at - range.begin < range.size() ? 1 : 0;
    }
    return hits;
  }
  return floor_sum(terms, period, slope, at + period - range.begin) -
         floor_sum(terms, period, slope, at + period - range.end);
}

std::vector<uint64_t> Rotation::count_by_lane(Interval range, Interval visits,
                                              uint32_t lanes) const {
  std::vector<uint64_t> counts(lanes);
  if (range.size() > kWalkedVisits * lanes) {
    for (uint32_t lane = 0; lane < lanes; ++lane) {
      counts[lane] = count(range, {visits.begin + lane, visits.end}, lanes);
    }
    return counts;
  }
  // A narrow range is cheaper to walk: the visit of each position follows from the inverse stride.
  const uint64_t back = modular_inverse(stride, period);
  uint64_t visit = multiply(range.begin + period - phase, back, period);
  for (uint64_t i = 0; i < range.size(); ++i, visit = add(visit, back, period)) {
    if (visits.contains(visit)) ++counts[(visit - visits.begin) % lanes];
  }
  return counts;
}

uint64_t Rotation::find(Interval range, Interval visits, uint64_t index, uint64_t every) const {
  // The answer stays in `visits`, and is number `index` there.
  while (visits.size() > every) {
    const uint64_t middle = visits.begin + (divide_up(visits.size(), every) / 2 * every);
    const uint64_t before = count(range, {visits.begin, middle}, every);
    if (before > index) {
      visits.end = middle;
    } else {
      visits.begin = middle;
      index -= before;
    }
  }
  return visits.begin;
}

std::vector<Rotation> rotation_ladder(uint32_t lanes, uint32_t batch) {
  constexpr uint64_t kGoodEnough = 3;
  // Fewer 2s keep the whole sequence more even.
  std::tuple<uint64_t, int, uint32_t> best{kNever, 0, 0};
  for (uint32_t pattern = 0; pattern < 1U << kFreeQuotients; ++pattern) {
    const int twos = std::popcount(pattern);
    if (std::get<0>(best) == kGoodEnough && twos >= std::get<1>(best)) continue;
    const Rotation angle = convergents(pattern, uint64_t{1} << 40U).back();
    const uint64_t worst =
        std::max({kGoodEnough, resonance(angle, lanes), resonance(angle, batch)});
    best = std::min(best, {worst, twos, pattern});
  }
  std::vector<Rotation> ladder;
  const std::vector<Rotation> all = convergents(std::get<2>(best), uint64_t{1} << 58U);
  for (const Rotation& rotation : all) {
    const uint64_t least = ladder.empty() ? 8 : 16 * ladder.back().period;
    if (rotation.period >= least || &rotation == &all.back()) ladder.push_back(rotation);
  }
  return ladder;
}

}  // namespace headrace
