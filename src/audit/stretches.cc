#include "audit/stretches.h"

#include <set>

namespace headrace {

std::vector<Interval> phases_of(Explainer& run) {
  const uint64_t end = steps_of(run.plan(), run.recipe()).value_or(kNever);
  std::set<uint64_t> starts;
  for (const Edit& edit : run.run().edits) {
    starts.erase(starts.lower_bound(edit.from_step), starts.end());
    starts.insert(edit.from_step);
    for (const Phase& phase : edit.curriculum.phases)
      starts.insert(std::max(phase.from_step, edit.from_step));
  }
  std::vector<Interval> phases;
  for (const uint64_t start : starts) {
    if (start >= end || !run.plan().has_step(start)) break;
    if (!phases.empty()) phases.back().end = start;
    phases.push_back({start, end});
  }
  return phases;
}

std::vector<std::pair<const Stage*, Interval>> stages_in(const Plan& plan, Interval steps) {
  std::vector<std::pair<const Stage*, Interval>> result;
  for (const Stage* stage = &stage_of_step(plan.stages(), steps.begin); steps.size() > 0; ++stage) {
    const uint64_t end = stage == &plan.stages().back()
                             ? steps.end
                             : std::min(steps.end, std::next(stage)->first_step);
    result.emplace_back(stage, Interval{std::exchange(steps.begin, end), end});
  }
  return result;
}

std::vector<Reading> reading_in(Plan& plan, Interval steps) {
  const Stage& stage = stage_of_step(plan.stages(), steps.begin);
  const std::vector<uint32_t>& buckets = plan.run().bucket_lengths;
  std::vector<Reading> readings(stage.shares.size());
  // One step after the other, since buckets replay the steps between them.
  for (uint32_t source = 0; source < readings.size(); ++source) {
    readings[source] = {.rows = plan.draws_before(source, steps.begin),
                        .epochs = plan.epochs_before(source, steps.begin)};
  }
  for (uint32_t source = 0; source < readings.size(); ++source) {
    Reading& reading = readings[source];
    reading.rows = plan.draws_before(source, steps.end) - reading.rows;
    reading.epochs = reading.rows == 0
                         ? 0
                         : std::max(plan.epochs_before(source, steps.end) - reading.epochs, 0.0);
    if (reading.rows == 0) continue;
    const EpochSize& size = plan.epoch_size(source, stage);
    const double part = static_cast<double>(reading.rows) / static_cast<double>(size.all_rows());
    reading.tokens = part * static_cast<double>(size.tokens);
    for (size_t bucket = 0; bucket < size.rows.size(); ++bucket) {
      reading.capacity +=
          part * static_cast<double>(size.rows[bucket]) *
          (buckets.empty() ? stage.shape.seq_len : buckets[bucket % buckets.size()]);
    }
  }
  return readings;
}

}  // namespace headrace
