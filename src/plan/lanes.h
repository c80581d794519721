// Says which row of its epoch each draw of a source gets.
//
// Each lane walks its own stretch of the epoch's rows, so a rank opens only the windows of its own
// lanes. Lanes draw a source almost equally. Before each span, a lane that would run dry takes the
// last rows of lanes that have too many, so the epoch ends with every row read exactly once.
#pragma once

#include <optional>
#include <vector>

#include "plan/mixture.h"

namespace headrace {

// A cursor that moves forward, one leg at a time: the part of the epoch that lies in one span.
class Lanes {
 public:
  // `draws` are the source's draws that make up the epoch. The cursor stands before the first.
  Lanes(const Mixture& mixture, uint32_t source, Interval draws);

  // Moves to the leg of `draw`, which must not be before `leg_draws()`.
  void seek(uint64_t draw);
  Interval leg_draws() const { return leg_draws_; }
  Interval leg_rows() const { return leg_rows_; }

  // The epoch's row for a row of the run, which must be a draw in this leg; and the reverse.
  uint64_t epoch_row(uint64_t run_row);
  std::optional<uint64_t> run_row(uint64_t epoch_row) const;

  // The epoch's rows that are unread once this leg is over, sorted. Spends the cursor.
  std::vector<Interval> unread_after_leg() &&;

 private:
  struct Lane {
    std::vector<Interval> rows;  // Unread at the start of the leg, in reading order.
    // The draws in the leg before `counted_until`, a row of the run. Most rows follow the last.
    uint64_t counted_until = 0;
    uint64_t counted = 0;
  };

  std::vector<uint64_t> draws_by_lane(Interval run_rows) const;
  void finish_leg();
  void begin_leg();
  void deal(const std::vector<uint64_t>& needs);
  void top_up(const std::vector<uint64_t>& needs);
  uint64_t first_row_of_lane(uint32_t lane) const;

  const Mixture* mixture_;
  uint32_t source_;
  Interval draws_;
  const Span* span_ = nullptr;
  Interval leg_draws_;
  Interval leg_rows_;
  std::vector<Lane> lanes_;
};

}  // namespace headrace
