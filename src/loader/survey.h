// The steps that come next, planned far enough ahead to tell how much of each window a rank reads.
#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <unordered_map>

#include "loader/sources.h"

namespace headrace {

using PlanStep = std::function<std::optional<PlannedStep>(uint64_t step)>;

// Not thread-safe.
class Survey {
 public:
  Survey(PlanStep plan, uint64_t first_step) : plan_(std::move(plan)), next_step_(first_step) {}

  // The next step, or null if it cannot be planned or the run is over.
  const PlannedStep* peek();
  void pop();
  // Throws what planning threw, if that is why there is no step.
  void check() const;

  // Whether the window of one of the next step's rows is better fetched whole than row by row. A
  // row takes several requests, and a page for each of its documents.
  bool is_worth_whole(const PlannedRow& row) const;
  // The same, for a window of which `rows` are known to be read.
  static bool is_worth_whole(const PlannedRow& row, uint64_t rows);
  // Whether the row's lane is still in that window where the survey ends, with much of it to go.
  bool outlasts(const PlannedRow& row) const;

 private:
  struct Hash {
    size_t operator()(const WindowId& id) const;
  };

  PlanStep plan_;
  uint64_t next_step_;
  bool has_ended_ = false;
  std::exception_ptr failure_;
  std::deque<PlannedStep> steps_;
  uint64_t rows_ = 0;
  std::unordered_map<WindowId, uint64_t, Hash> rows_by_window_;
  std::unordered_map<uint64_t, WindowId> last_windows_;  // By source and lane.
};

}  // namespace headrace
