// The plan: every batch as a pure function of a run and a step. No I/O, clock or threads; lengths
// come as arguments. docs/order.md describes the order, which is a stored format.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "plan/source_order.h"

namespace headrace {

struct Slot {
  uint64_t step = 0;
  uint32_t slot = 0;

  auto operator<=>(const Slot&) const = default;
};

// Not thread-safe, since it remembers what it has worked out; what it returns is the caller's.
// Only `whole` packing, a lowered row length and `slots_with` ask for lengths, and so can throw.
class Plan {
 public:
  // `lengths` is by source number.
  Plan(Run run, std::vector<std::shared_ptr<const Lengths>> lengths);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const std::vector<Stage>& stages() const { return mixture_.stages(); }
  Shape shape(uint64_t step) const { return mixture_.stage_of_step(step).shape; }

  // Whether any source is left at `step`.
  bool has_step(uint64_t step);
  // None if the run is endless.
  std::optional<uint64_t> steps();

  // Some slots of a step that the run has.
  std::vector<PlannedRow> rows(uint64_t step, Interval slots);

  // The rows drawn from `source` in the steps before `step`.
  uint64_t draws_before(uint32_t source, uint64_t step);
  // How far those rows go, for people to read: 2.5 is halfway through the third epoch.
  double epochs_before(uint32_t source, uint64_t step);
  uint64_t rows_in_epoch(uint32_t source, uint32_t seq_len);

  // Where `document` is read in its source's first `epochs` epochs, before `end_step`. Sorted.
  std::vector<Slot> slots_with(uint32_t source, uint64_t document, uint64_t epochs,
                               uint64_t end_step);

 private:
  uint64_t first_row(uint64_t step) const;
  uint64_t step_of(uint64_t row) const;

  Run run_;
  std::vector<std::shared_ptr<const Lengths>> lengths_;
  Mixture mixture_;
  std::vector<SourceOrder::Era> eras_;
  std::deque<SourceOrder> sources_;
};

}  // namespace headrace
