#include "plan/plan.h"

#include <algorithm>

#include "plan/balance.h"

namespace headrace {

Plan::Plan(Run run, std::vector<std::shared_ptr<const Lengths>> lengths, PlanAids aids)
    : run_(std::move(run)),
      lengths_(std::move(lengths)),
      aids_(std::move(aids)),
      stages_(flatten(run_)),
      costs_(
          [this](uint32_t source, const Window& window) {
            return row_costs(window.pack(*lengths_[source]), *lengths_[source]);
          },
          aids_.for_each) {
  sources_.reserve(run_.sources.size());
  for (const auto& source : run_.sources) {
    const auto number = static_cast<uint32_t>(sources_.size());
    sources_.emplace_back(run_, source.first, number, *lengths_.at(number), *aids_.censuses);
  }
  order_ = run_.shuffle.has_buckets() ? make_bucket_order(run_, stages_, sources_)
                                      : make_mixed_order(run_, stages_, sources_);
}

Interval Plan::groups_holding(uint64_t step, Interval slots) {
  const uint64_t group = stage_of_step(stages_, step).balance;
  if (group == 1) return slots;
  return {slots.begin / group * group,
          std::min<uint64_t>(divide_up(slots.end, group) * group, shape(step).batch)};
}

std::vector<PlannedRow> Plan::unbalanced_rows(uint64_t step, Interval slots) {
  return order_->rows(step, groups_holding(step, slots));
}

std::vector<uint32_t> Plan::balance(uint64_t step, std::span<const PlannedRow> rows) {
  return balanced_order(costs_.of(rows), stage_of_step(stages_, step).balance);
}

std::vector<PlannedRow> Plan::rows(uint64_t step, Interval slots) {
  std::vector<PlannedRow> all = unbalanced_rows(step, slots);
  if (stage_of_step(stages_, step).balance == 1) return all;
  const std::vector<uint32_t> order = balance(step, all);
  const uint64_t before = slots.begin - groups_holding(step, slots).begin;
  std::vector<PlannedRow> result(slots.size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = std::move(all[order[before + i]]);
  return result;
}

const EpochSize& Plan::epoch_size(uint32_t source, const Stage& stage) {
  return sources_[source].size(*sources_[source].treatment_in(stage));
}

std::vector<Slot> Plan::slots_with(uint32_t source, uint64_t document, uint64_t epochs,
                                   uint64_t end_step) {
  std::vector<Slot> result = order_->slots_with(source, document, epochs, end_step);
  for (auto& [step, slot] : result) {
    if (stage_of_step(stages_, step).balance == 1) continue;
    const Interval group = groups_holding(step, {slot, slot + 1});
    const std::vector<uint32_t> order = balance(step, order_->rows(step, group));
    slot = static_cast<uint32_t>(group.begin +
                                 (std::ranges::find(order, slot - group.begin) - order.begin()));
  }
  std::ranges::sort(result);
  return result;
}

// A mixture needs a source's count to know when it retires; buckets need it at every step.
Run Plan::run_with_counts(uint64_t step) {
  Run run = run_;
  uint32_t number = 0;
  for (auto& [name, facts] : run.sources) {
    const Stage* counted = nullptr;
    for (const Stage& stage : stages_) {
      if (stage.first_step >= step) break;
      const bool is_needed = stage.max_epochs[number] > 0 || run_.shuffle.has_buckets();
      if (!is_needed || stage.shares[number] + stage.reserve[number] == 0 ||
          (counted != nullptr && counted->selections == stage.selections &&
           counted->shape.seq_len == stage.shape.seq_len)) {
        continue;
      }
      counted = &stage;
      const auto treatment = sources_[number].treatment_in(stage);
      if (sources_[number].needs_count(*treatment))
        facts.counts[treatment->key()] = sources_[number].size(*treatment);
    }
    ++number;
  }
  return run;
}

}  // namespace headrace
