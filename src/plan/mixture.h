// Says which source each row of a run is drawn from.
//
// Rows are covered by spans. A span gives each source a whole number of rows, its exact share plus
// whatever it is still owed, and interleaves them by a rotation. After a change of weights, shape
// or sources, the spans start short again and grow, so a debt is paid at once and errors never add
// up. A span is planned without looking ahead, and a change only cuts it short: nothing that is
// edited later can move an earlier row.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "plan/rotation.h"
#include "plan/stages.h"

namespace headrace {

struct Span {
  Interval rows;  // Shorter than the rotation's period if a change cut it.
  Shape shape;
  Rotation rotation;
  // Source s has positions [bounds[s], bounds[s + 1]). Empty where the run has ended.
  std::vector<uint64_t> bounds;
  std::vector<uint64_t> drawn_before;  // By source.

  bool is_idle() const { return bounds.empty(); }
  Interval range(uint32_t source) const {
    return is_idle() ? Interval{} : Interval{bounds[source], bounds[source + 1]};
  }
  uint32_t source_of(uint64_t row) const;
  // The draws of `source`, since the start of the run, that come before `row`.
  uint64_t draws_before(uint32_t source, uint64_t row) const;
  // The row of such a draw, by the span's plan. It may lie past a cut.
  uint64_t row_of_draw(uint32_t source, uint64_t draw) const;
};

// Not thread-safe: spans are made as they are asked for.
class Mixture {
 public:
  // How many draws complete `epochs` epochs of `source`, by the row length at `row`. It may use the
  // spans before `row`.
  using DrawLimit = std::function<uint64_t(uint32_t source, uint64_t epochs, uint64_t row)>;

  // Keeps a reference to `stages`.
  Mixture(const std::vector<Stage>& stages, uint64_t key, DrawLimit draw_limit);

  const Stage& stage_of_row(uint64_t row) const;

  // `row` must be below kMostRows. References stay valid.
  const Span& span_of_row(uint64_t row);
  // The draw must be in a span that was already made.
  const Span& span_of_draw(uint32_t source, uint64_t draw) const;

 private:
  void extend();
  uint64_t limit_of(uint32_t source, const Stage& stage) const;
  std::vector<uint64_t> shares_of_unretired(const Stage& stage) const;
  size_t next_rung(const Shape& shape, const std::vector<uint64_t>& shares) const;
  uint64_t find_cut(const Span& span, const Stage& stage,
                    const std::vector<uint64_t>& shares) const;
  uint64_t first_retirement(const Span& span, const Stage& stage,
                            const std::vector<uint64_t>& shares) const;

  const std::vector<Stage>& stages_;
  uint64_t key_;
  DrawLimit draw_limit_;
  std::deque<Span> spans_;
  std::map<std::pair<uint32_t, uint32_t>, std::vector<Rotation>> ladders_;  // By lanes and batch.

  // As of the end of the last span.
  std::vector<uint64_t> drawn_;
  std::vector<Int128> owed_;  // Exact share less rows drawn, in units of 1 / kWhole.
  std::vector<uint64_t> last_shares_;
  size_t last_rung_ = 0;
};

}  // namespace headrace
