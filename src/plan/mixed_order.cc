// The order of rows of one length: the mixture deals the run's rows to the sources, and a step is
// the next `batch` of them.
#include <algorithm>
#include <deque>

#include "plan/source_order.h"

namespace headrace {
namespace {

class MixedOrder final : public Order {
 public:
  MixedOrder(const Run& run, const std::vector<Stage>& stages, std::vector<Epochs>& sources)
      : stages_(stages),
        mixture_(stages, derive(run.shuffle.seed, "mixture"),
                 [this](uint32_t source, uint64_t epochs, uint64_t row) {
                   return sources_[source].draw_limit(epochs, row);
                 }) {
    std::vector<const Stage*> changes;
    for (const Stage& stage : stages) {
      if (changes.empty() || changes.back()->shape.seq_len != stage.shape.seq_len ||
          changes.back()->selections != stage.selections) {
        changes.push_back(&stage);
      }
    }
    for (Epochs& epochs : sources) sources_.emplace_back(epochs, changes, mixture_);
  }

  Shape shape(uint64_t step) override { return stage_of_step(stages_, step).shape; }

  bool has_step(uint64_t step) override {
    const uint64_t row = first_row(step);
    return row + shape(step).batch <= kMostRows && !mixture_.span_of_row(row).is_idle();
  }

  std::optional<uint64_t> steps() override {
    const Span* span = &mixture_.span_of_row(kMostRows - 1);
    if (!span->is_idle()) return std::nullopt;
    while (span->is_idle()) span = &mixture_.span_of_row(span->rows.begin - 1);
    return step_of(span->rows.end - 1) + 1;
  }

  std::vector<PlannedRow> rows(uint64_t step, Interval slots) override {
    const Shape step_shape = shape(step);
    const uint64_t first = first_row(step);
    // In the order of drawing, so that each source's cursor only moves forward.
    std::vector<std::pair<uint64_t, size_t>> order(slots.size());
    for (size_t i = 0; i < order.size(); ++i) {
      order[i] = {step_shape.row_in_slot(first, static_cast<uint32_t>(slots.begin + i)), i};
    }
    std::ranges::sort(order);
    std::vector<PlannedRow> result(order.size());
    for (const auto& [row, index] : order) {
      const Span& span = mixture_.span_of_row(row);
      if (!span.is_idle()) result[index] = sources_[span.source_of(row)].row(span, row);
    }
    return result;
  }

  uint64_t draws_before(uint32_t source, uint64_t step) override {
    const uint64_t row = first_row(step);
    return row == 0 ? 0 : mixture_.span_of_row(row - 1).draws_before(source, row);
  }

  double epochs_before(uint32_t source, uint64_t step) override {
    const uint64_t draws = draws_before(source, step);
    return draws == 0 ? 0 : sources_[source].epochs_after(draws, first_row(step) - 1);
  }

  std::vector<Slot> slots_with(uint32_t source, uint64_t document, uint64_t epochs,
                               uint64_t end_step) override {
    std::vector<Slot> result;
    for (const uint64_t row : sources_[source].rows_with(document, epochs, first_row(end_step))) {
      const uint64_t step = step_of(row);
      if (step < end_step) result.push_back({step, shape(step).slot_of_row(first_row(step), row)});
    }
    return result;
  }

 private:
  uint64_t first_row(uint64_t step) const {
    const Stage& stage = stage_of_step(stages_, step);
    const Uint128 row = stage.first_row + (Uint128{step - stage.first_step} * stage.shape.batch);
    return std::min(saturate(row), kMostRows);
  }

  uint64_t step_of(uint64_t row) const {
    const Stage& stage = mixture_.stage_of_row(row);
    return stage.first_step + ((row - stage.first_row) / stage.shape.batch);
  }

  const std::vector<Stage>& stages_;
  Mixture mixture_;
  std::deque<SourceOrder> sources_;
};

}  // namespace

std::unique_ptr<Order> make_mixed_order(const Run& run, const std::vector<Stage>& stages,
                                        std::vector<Epochs>& sources) {
  return std::make_unique<MixedOrder>(run, stages, sources);
}

}  // namespace headrace
