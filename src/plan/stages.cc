#include "plan/stages.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"

namespace headrace {
namespace {

// How many slots of the step at `first_row` belong to lanes below `lane`.
uint32_t slots_before(const Shape& shape, uint64_t first_row, uint32_t lane) {
  // The lanes in [first, last), counted around the circle, have one more row in this step.
  const uint32_t first = shape.lane_of(first_row);
  const uint32_t last = first + (shape.batch % shape.lanes);
  const uint32_t wrapped = last > shape.lanes ? last - shape.lanes : 0;
  return (lane * (shape.batch / shape.lanes)) + std::min(lane, wrapped) +
         (std::clamp(lane, first, last) - first);
}

// Scaling by a power of two and truncating are exact, so no floating-point rounding is involved.
std::vector<uint64_t> to_shares(const Run& run, const std::map<std::string, double>& weights) {
  double largest = 0;
  for (const auto& entry : weights) largest = std::max(largest, entry.second);
  std::vector<uint64_t> scaled;
  for (const auto& source : run.sources) {
    const auto found = weights.find(source.first);
    const double weight = found == weights.end() ? 0 : found->second;
    const auto value = static_cast<uint64_t>(std::ldexp(weight, 62 - std::ilogb(largest)));
    scaled.push_back(weight > 0 ? std::max<uint64_t>(value, 1) : 0);
  }
  std::vector<uint64_t> shares = normalize(scaled);
  for (size_t i = 0; i < shares.size(); ++i) {
    if (scaled[i] > 0) shares[i] = std::max<uint64_t>(shares[i], 1);
  }
  return shares;
}

// A ramp is a staircase, fine enough to stay within 2 rows of the straight line if 256 stairs can.
uint64_t stairs_for(const Phase& phase, uint32_t batch, std::span<const uint64_t> from,
                    std::span<const uint64_t> to) {
  uint64_t rise = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    rise = std::max(rise, std::max(from[i], to[i]) - std::min(from[i], to[i]));
  }
  const Uint128 moved_rows = Uint128{phase.ramp_steps} * rise / kWhole * batch;
  uint64_t stairs = 8;
  while (stairs < 256 && moved_rows > Uint128{16} * stairs * stairs) stairs += 8;
  return std::min(stairs, phase.ramp_steps);
}

// Appends the stages of one edit that fall in its steps.
class EditFlattener {
 public:
  EditFlattener(const Run& run, const Curriculum& curriculum, Interval steps,
                std::vector<Stage>& stages)
      : run_(run), curriculum_(curriculum), steps_(steps), stages_(stages) {}

  void flatten() {
    std::map<std::string, double> weights;
    for (const auto& source : run_.sources) {
      const auto share = curriculum_.sources.find(source.first);
      const bool has = share != curriculum_.sources.end();
      if (has) weights[source.first] = share->second.weight;
      next_.max_epochs.push_back(has ? share->second.max_epochs : 0);
    }
    next_.shape = {.seq_len = curriculum_.seq_len, .batch = curriculum_.global_batch};
    next_.balance = curriculum_.balance;
    select(curriculum_.long_documents);
    next_.shares = to_shares(run_, weights);
    next_.reserve.assign(next_.shares.size(), 0);
    std::vector<std::vector<uint64_t>> targets;
    for (const Phase& phase : curriculum_.phases) {
      for (const auto& [name, weight] : phase.weights) weights[name] = weight;
      targets.push_back(to_shares(run_, weights));
      std::ranges::transform(next_.reserve, targets.back(), next_.reserve.begin(), std::plus());
    }

    uint64_t step = 0;
    auto target = targets.begin();
    for (const Phase& phase : curriculum_.phases) {
      emit({step, phase.from_step});
      if (phase.from_step >= steps_.end) return;
      if (phase.seq_len != 0) next_.shape.seq_len = phase.seq_len;
      if (phase.global_batch != 0) next_.shape.batch = phase.global_batch;
      if (phase.balance != 0) next_.balance = phase.balance;
      if (phase.long_documents) select(phase.long_documents);
      ramp_to(*target, phase);
      std::ranges::transform(next_.reserve, *target++, next_.reserve.begin(), std::minus());
      step = phase.from_step + phase.ramp_steps;
    }
    emit({step, kNever});
  }

 private:
  void select(const std::optional<LongDocuments>& long_documents) {
    std::vector<Selection> selections =
        stages_.empty() ? std::vector<Selection>(run_.sources.size()) : *stages_.back().selections;
    next_.shape.selections_key = 0;
    auto selection = selections.begin();
    for (const auto& source : run_.sources) {
      const auto share = curriculum_.sources.find(source.first);
      if (share != curriculum_.sources.end()) {
        *selection = selection_of(source.first, share->second.filter, long_documents);
      }
      if (const uint64_t key = selection->key())
        next_.shape.selections_key += derive(key, source.first);
      ++selection;
    }
    if (!stages_.empty() && selections == *stages_.back().selections) {
      next_.selections = stages_.back().selections;
    } else {
      next_.selections = std::make_shared<const std::vector<Selection>>(std::move(selections));
    }
  }

  void ramp_to(const std::vector<uint64_t>& to, const Phase& phase) {
    const std::vector<uint64_t> from = next_.shares;
    const uint64_t stairs = stairs_for(phase, next_.shape.batch, from, to);
    for (uint64_t stair = 0, begin = 0; stair < stairs; ++stair) {
      const auto end = static_cast<uint64_t>(Uint128{phase.ramp_steps} * (stair + 1) / stairs);
      // The line's value at the stair's middle.
      const Uint128 length = Uint128{2} * phase.ramp_steps;
      const Uint128 along = begin + end;
      for (size_t i = 0; i < to.size(); ++i) {
        next_.shares[i] =
            static_cast<uint64_t>(((from[i] * (length - along)) + (to[i] * along)) / length);
      }
      emit({phase.from_step + begin, phase.from_step + end});
      begin = end;
    }
    next_.shares = to;
  }

  void emit(Interval steps) {
    const uint64_t first = std::max(steps.begin, steps_.begin);
    if (first >= std::min(steps.end, steps_.end)) return;
    Stage stage = next_;
    stage.first_step = first;
    stage.shape.lanes = choose_lanes(stage.shape.batch, curriculum_.lanes);
    if (!stages_.empty()) {
      const Stage& last = stages_.back();
      stage.first_row =
          saturate(last.first_row + (Uint128{first - last.first_step} * last.shape.batch));
      if (stage.first_row >= kMostRows) return;
      const bool same =
          last.shape.batch == stage.shape.batch && last.shape.lanes == stage.shape.lanes;
      stage.shape.lane_origin = same ? last.shape.lane_origin : stage.first_row;
    }
    stages_.push_back(std::move(stage));
  }

  const Run& run_;
  const Curriculum& curriculum_;
  Interval steps_;
  std::vector<Stage>& stages_;
  Stage next_;
};

}  // namespace

uint64_t Shape::row_in_slot(uint64_t first_row, uint32_t slot) const {
  uint32_t lane = std::min(slot / (batch / lanes), lanes - 1);
  while (slots_before(*this, first_row, lane) > slot) --lane;
  const uint64_t turn = slot - slots_before(*this, first_row, lane);
  return first_row + ((lane + lanes - lane_of(first_row)) % lanes) + (turn * lanes);
}

uint32_t Shape::slot_of_row(uint64_t first_row, uint64_t row) const {
  return slots_before(*this, first_row, lane_of(row)) +
         static_cast<uint32_t>((row - first_row) / lanes);
}

const Stage& stage_of_step(const std::vector<Stage>& stages, uint64_t step) {
  return *std::prev(std::ranges::upper_bound(stages, step, {}, &Stage::first_step));
}

std::vector<uint64_t> normalize(std::span<const uint64_t> weights) {
  Uint128 total = 0;
  for (const uint64_t weight : weights) total += weight;
  std::vector<uint64_t> shares(weights.size());
  Uint128 running = 0;
  uint64_t given = 0;
  for (size_t i = 0; i < weights.size() && total > 0; ++i) {
    running += weights[i];
    const auto boundary = static_cast<uint64_t>(((running * kWhole) + (total / 2)) / total);
    shares[i] = boundary - std::exchange(given, boundary);
  }
  return shares;
}

uint32_t choose_lanes(uint32_t batch, uint32_t most) {
  uint32_t best = std::min(batch, most);
  for (uint32_t lanes = best; lanes > most / 2; --lanes) {
    if (batch % lanes < batch % best) best = lanes;
  }
  return best;
}

std::vector<Stage> flatten(const Run& run) {
  std::vector<Stage> stages;
  for (size_t i = 0; i < run.edits.size(); ++i) {
    const uint64_t end = i + 1 < run.edits.size() ? run.edits[i + 1].from_step : kNever;
    EditFlattener(run, run.edits[i].curriculum, {run.edits[i].from_step, end}, stages).flatten();
  }
  return stages;
}

}  // namespace headrace
