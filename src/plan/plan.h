// The plan: every batch as a pure function of a run and a step. No I/O, clock or threads; lengths
// come as arguments. docs/order.md describes the order, which is a stored format.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "plan/row_totals.h"

namespace headrace {

// What makes a plan faster, and changes none of its answers.
struct PlanAids {
  ForEach for_each = one_by_one;  // For reading the lengths of several windows.
  std::shared_ptr<Censuses> censuses = std::make_shared<Censuses>();
};

// Not thread-safe, since it remembers what it has worked out; what it returns is the caller's.
// Only rows that must be counted, a lowered row length, `balance` and `slots_with` ask for lengths,
// and so can throw. Skipped steps are planned like any other.
class Plan {
 public:
  // `lengths` is by source number.
  Plan(Run run, std::vector<std::shared_ptr<const Lengths>> lengths, PlanAids aids = {});
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const Run& run() const { return run_; }
  const std::vector<Stage>& stages() const { return stages_; }
  // With buckets, it is not its stage's.
  Shape shape(uint64_t step) { return order_->shape(step); }

  // Whether any source is left at `step`.
  bool has_step(uint64_t step) { return order_->has_step(step); }
  // None if the run is endless.
  std::optional<uint64_t> steps() { return order_->steps(); }

  // Some slots of a step that the run has.
  std::vector<PlannedRow> rows(uint64_t step, Interval slots);
  // The slots of the groups that hold `slots`, and their rows before `balance` has reordered them.
  Interval groups_holding(uint64_t step, Interval slots);
  std::vector<PlannedRow> unbalanced_rows(uint64_t step, Interval slots);

  // The rows drawn from `source` in the steps before `step`.
  uint64_t draws_before(uint32_t source, uint64_t step) {
    return order_->draws_before(source, step);
  }
  // How far those rows go, for people to read: 2.5 is halfway through the third epoch.
  double epochs_before(uint32_t source, uint64_t step) {
    return order_->epochs_before(source, step);
  }
  // Of an epoch that starts in `stage`.
  const EpochSize& epoch_size(uint32_t source, const Stage& stage);

  // Where `document` is read in its source's first `epochs` epochs, before `end_step`. Sorted.
  std::vector<Slot> slots_with(uint32_t source, uint64_t document, uint64_t epochs,
                               uint64_t end_step);

  // The run, with the counts that the steps before `step` depend on.
  Run run_with_counts(uint64_t step);

 private:
  // For each slot of some whole groups, which of `rows` it has.
  std::vector<uint32_t> balance(uint64_t step, std::span<const PlannedRow> rows);

  Run run_;
  std::vector<std::shared_ptr<const Lengths>> lengths_;
  PlanAids aids_;
  std::vector<Stage> stages_;
  std::vector<Epochs> sources_;
  std::unique_ptr<Order> order_;
  RowTotals costs_;
};

}  // namespace headrace
