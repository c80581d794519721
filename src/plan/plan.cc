#include "plan/plan.h"

#include <algorithm>

namespace headrace {

Plan::Plan(Run run, std::vector<std::shared_ptr<const Lengths>> lengths)
    : run_(std::move(run)),
      lengths_(std::move(lengths)),
      mixture_(flatten(run_), derive(run_.shuffle.seed, "mixture"),
               [this](uint32_t source, uint64_t epochs, uint64_t row) {
                 return sources_[source].draw_limit(epochs, row);
               }) {
  for (const Stage& stage : stages()) {
    if (eras_.empty() || eras_.back().seq_len != stage.shape.seq_len) {
      eras_.push_back({stage.first_row, stage.shape.seq_len});
    }
  }
  for (const auto& [name, facts] : run_.sources) {
    const auto source = static_cast<uint32_t>(sources_.size());
    sources_.emplace_back(run_.shuffle, name, facts, source, *lengths_.at(source), eras_, mixture_);
  }
}

uint64_t Plan::first_row(uint64_t step) const {
  const Stage& stage = mixture_.stage_of_step(step);
  const Uint128 row = stage.first_row + (Uint128{step - stage.first_step} * stage.shape.batch);
  return std::min(saturate(row), kMostRows);
}

uint64_t Plan::step_of(uint64_t row) const {
  const Stage& stage = mixture_.stage_of_row(row);
  return stage.first_step + ((row - stage.first_row) / stage.shape.batch);
}

bool Plan::has_step(uint64_t step) {
  const uint64_t row = first_row(step);
  return row + shape(step).batch <= kMostRows && !mixture_.span_of_row(row).is_idle();
}

std::optional<uint64_t> Plan::steps() {
  const Span* span = &mixture_.span_of_row(kMostRows - 1);
  if (!span->is_idle()) return std::nullopt;
  while (span->is_idle()) span = &mixture_.span_of_row(span->rows.begin - 1);
  return step_of(span->rows.end - 1) + 1;
}

std::vector<PlannedRow> Plan::rows(uint64_t step, Interval slots) {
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

uint64_t Plan::draws_before(uint32_t source, uint64_t step) {
  const uint64_t row = first_row(step);
  return row == 0 ? 0 : mixture_.span_of_row(row - 1).draws_before(source, row);
}

double Plan::epochs_before(uint32_t source, uint64_t step) {
  const uint64_t draws = draws_before(source, step);
  return draws == 0 ? 0 : sources_[source].epochs_after(draws, first_row(step) - 1);
}

uint64_t Plan::rows_in_epoch(uint32_t source, uint32_t seq_len) {
  return sources_[source].rows_in_epoch(seq_len);
}

std::vector<Slot> Plan::slots_with(uint32_t source, uint64_t document, uint64_t epochs,
                                   uint64_t end_step) {
  std::vector<Slot> result;
  for (const uint64_t row : sources_[source].rows_with(document, epochs, first_row(end_step))) {
    const uint64_t step = step_of(row);
    if (step < end_step) result.push_back({step, shape(step).slot_of_row(first_row(step), row)});
  }
  std::ranges::sort(result);
  return result;
}

}  // namespace headrace
