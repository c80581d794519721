// The order of a `bucket` run. An epoch of a source has a queue of rows for each bucket, window
// after window. Lanes take turns, each in its own stretch of the queue, and a step is sorted by
// lane.
#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

#include "plan/bucket_schedule.h"
#include "plan/order.h"

namespace headrace {
namespace {

constexpr size_t kKeptEpochs = 3;

// One epoch of one source.
class Queues {
 public:
  Queues(std::shared_ptr<const Layout> layout, const Census& census)
      : layout_(std::move(layout)), starts_(census.size.rows.size(), {0}) {
    const Permutation order = census.order_in(layout_->geometry());
    for (uint64_t i = 0; i < census.entries.size(); ++i) {
      const std::vector<uint64_t>& rows = census.entries[order(i)].size.rows;
      for (size_t bucket = 0; bucket < rows.size(); ++bucket) {
        starts_[bucket].push_back(starts_[bucket].back() + rows[bucket]);
      }
    }
  }

  const std::shared_ptr<const Layout>& layout() const { return layout_; }

  // The layout's row at a place in a bucket's queue.
  uint64_t row_at(uint32_t bucket, uint64_t place) const {
    const size_t window =
        std::ranges::upper_bound(starts_[bucket], place) - starts_[bucket].begin() - 1;
    uint64_t row = place;
    for (uint32_t other = 0; other < starts_.size(); ++other) {
      if (other != bucket) row += starts_[other][window + (other < bucket ? 1 : 0)];
    }
    return row;
  }

  // The reverse.
  std::pair<uint32_t, uint64_t> place_of(uint64_t row) const {
    const Layout::Position at = layout_->locate(row);
    uint64_t within = at.row;
    for (uint32_t bucket = 0;; ++bucket) {
      const Interval places{starts_[bucket][at.group], starts_[bucket][at.group + 1]};
      if (within < places.size()) return {bucket, places.begin + within};
      within -= places.size();
    }
  }

 private:
  std::shared_ptr<const Layout> layout_;
  std::vector<std::vector<uint64_t>> starts_;  // Of each window in each bucket's queue.
};

class BucketOrder final : public Order {
 public:
  BucketOrder(const Run& run, const std::vector<Stage>& stages, std::vector<Epochs>& sources)
      : stages_(stages),
        epochs_(sources),
        sources_(sources.size()),
        lanes_(stages.front().shape.lanes),
        schedule_(stages, run, [this](uint32_t number, const Stage& stage) -> const EpochSize& {
          Source& source = sources_[number];
          if (!source.treatment) source.treatment = epochs_[number].treatment_in(stage);
          source.size = &epochs_[number].size(*source.treatment);
          return *source.size;
        }) {}

  Shape shape(uint64_t step) override {
    const BucketSchedule::Step* const found = schedule_.at(step);
    return found != nullptr ? found->shape : stage_of_step(stages_, step).shape;
  }

  bool has_step(uint64_t step) override {
    return step < kMostBucketSteps &&
           (is_endless(stage_of_step(stages_, step)) || schedule_.at(step) != nullptr);
  }

  std::optional<uint64_t> steps() override {
    return is_endless(stages_.back()) ? std::nullopt : std::optional(schedule_.end());
  }

  std::vector<PlannedRow> rows(uint64_t step, Interval slots) override {
    const BucketSchedule::Step* const found = schedule_.at(step);
    if (found == nullptr) return std::vector<PlannedRow>(slots.size());
    const BucketSchedule::Step& planned = *found;
    const std::vector<Draw> draws = by_lane(planned);
    // In the order of drawing, so that a small source's epochs are each laid out once.
    std::vector<std::pair<Draw, size_t>> wanted;
    for (uint64_t i = divide_up(slots.begin * draws.size(), planned.shape.batch); i < draws.size();
         ++i) {
      const uint64_t slot = slot_of(i, draws.size(), planned.shape);
      if (slot >= slots.end) break;
      wanted.emplace_back(draws[i], slot - slots.begin);
    }
    std::ranges::sort(wanted);
    std::vector<PlannedRow> result(slots.size());
    for (const auto& [draw, index] : wanted) result[index] = row_of(draw, planned.bucket);
    return result;
  }

  uint64_t draws_before(uint32_t source, uint64_t step) override {
    const std::vector<uint64_t> drawn = schedule_.drawn_before(source, step);
    return std::reduce(drawn.begin(), drawn.end());
  }

  double epochs_before(uint32_t source, uint64_t step) override {
    const Stage& last = stages_.back();
    if (step >= kMostBucketSteps && is_endless(last)) {  // This spares replaying them all.
      if (last.shares[source] == 0) return epochs_at(source, last.first_step);
      return last.max_epochs[source] == 0 ? std::numeric_limits<double>::infinity()
                                          : static_cast<double>(last.max_epochs[source]);
    }
    return epochs_at(source, step);
  }

  std::vector<Slot> slots_with(uint32_t source, uint64_t document, uint64_t epochs,
                               uint64_t end_step) override {
    std::vector<Slot> result;
    std::map<uint64_t, std::vector<std::pair<uint32_t, uint64_t>>> wanted;  // By epoch.
    for (uint64_t step = 0; step < end_step && may_draw(source, epochs, step); ++step) {
      const BucketSchedule::Step* const planned = schedule_.at(step);
      if (planned == nullptr) break;
      const Interval drawn = planned->draws[source];
      if (drawn.size() == 0) continue;
      const uint64_t rows = sources_[source].size->rows[planned->bucket];
      for (uint64_t epoch = drawn.begin / rows;
           epoch < std::min(epochs, divide_up(drawn.end, rows)); ++epoch) {
        if (!wanted.contains(epoch)) wanted[epoch] = draws_with(source, document, epoch);
        for (const auto& [bucket, number] : wanted[epoch]) {
          if (bucket != planned->bucket || !drawn.contains(number)) continue;
          const std::vector<Draw> draws = by_lane(*planned);
          const uint64_t index = std::ranges::find(draws, Draw{source, number}) - draws.begin();
          result.push_back({step, slot_of(index, draws.size(), planned->shape)});
        }
      }
    }
    return result;
  }

 private:
  struct Draw {
    uint32_t source = 0;
    uint64_t number = 0;  // Among its rows in the bucket, through all epochs.

    auto operator<=>(const Draw&) const = default;
  };

  struct Source {
    std::shared_ptr<const Treatment> treatment;
    const EpochSize* size = nullptr;    // Once the schedule has met it.
    std::map<uint64_t, Queues> queues;  // By epoch.
  };

  static bool is_endless(const Stage& stage) {
    for (size_t s = 0; s < stage.shares.size(); ++s) {
      if (stage.max_epochs[s] == 0 && stage.shares[s] + stage.reserve[s] > 0) return true;
    }
    return false;
  }

  // A step with too few rows has its empty ones spread over the ranks.
  static uint32_t slot_of(uint64_t index, uint64_t draws, const Shape& shape) {
    return static_cast<uint32_t>(index * shape.batch / draws);
  }

  double epochs_at(uint32_t source, uint64_t step) {
    const uint64_t draws = draws_before(source, step);
    return draws == 0 ? 0
                      : static_cast<double>(draws) /
                            static_cast<double>(sources_[source].size->all_rows());
  }

  // Whether a row of the source's first `epochs` may still be drawn at or after `step`.
  bool may_draw(uint32_t source, uint64_t epochs, uint64_t step) {
    if (const Stage& last = stages_.back(); step >= last.first_step) {
      if (last.shares[source] == 0) return false;
      if (last.max_epochs[source] != 0) epochs = std::min(epochs, last.max_epochs[source]);
    }
    const std::vector<uint64_t> drawn = schedule_.drawn_before(source, step);
    const EpochSize* const size = sources_[source].size;
    for (size_t bucket = 0; bucket < drawn.size(); ++bucket) {
      if (size == nullptr || drawn[bucket] < Uint128{epochs} * size->rows[bucket]) return true;
    }
    return false;
  }

  std::vector<Draw> by_lane(const BucketSchedule::Step& step) const {
    const auto for_each_draw = [&](const auto& use) {
      for (uint32_t source = 0; source < step.draws.size(); ++source) {
        const Interval numbers = step.draws[source];
        if (numbers.size() == 0) continue;
        const uint64_t rows = sources_[source].size->rows[step.bucket];
        uint64_t turn = numbers.begin % rows;
        uint64_t lane = turn % lanes_;
        for (uint64_t number = numbers.begin; number < numbers.end; ++number) {
          use(Draw{source, number}, lane);
          turn = turn + 1 == rows ? 0 : turn + 1;
          lane = turn == 0 || lane + 1 == lanes_ ? 0 : lane + 1;
        }
      }
    };
    std::vector<uint32_t> starts(lanes_ + 1);
    for_each_draw([&](const Draw& /*draw*/, uint64_t lane) { ++starts[lane + 1]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<Draw> draws(starts.back());
    for_each_draw([&](const Draw& draw, uint64_t lane) { draws[starts[lane]++] = draw; });
    return draws;
  }

  uint64_t first_place(uint64_t lane, uint64_t rows) const {
    return (lane * (rows / lanes_)) + std::min(lane, rows % lanes_);
  }

  const Queues& queues_of(uint32_t number, uint64_t epoch) {
    Source& source = sources_[number];
    if (const auto found = source.queues.find(epoch); found != source.queues.end())
      return found->second;
    if (source.queues.size() == kKeptEpochs) {
      source.queues.erase(epoch > source.queues.begin()->first ? source.queues.begin()
                                                               : std::prev(source.queues.end()));
    }
    Epochs& epochs = epochs_[number];
    return source.queues
        .try_emplace(epoch, epochs.layout(source.treatment, epoch),
                     epochs.census(*source.treatment))
        .first->second;
  }

  PlannedRow row_of(const Draw& draw, uint32_t bucket) {
    const std::vector<uint64_t>& all_rows = sources_[draw.source].size->rows;
    const uint64_t rows = all_rows[bucket];
    const Queues& queues = queues_of(draw.source, draw.number / rows);
    const uint64_t turn = draw.number % rows;
    const uint64_t lane = turn % lanes_;
    const uint64_t row = queues.row_at(bucket, first_place(lane, rows) + (turn / lanes_));
    const uint64_t cursor = queues.layout()->geometry().windows() > 1 ? lane : 0;
    return {.layout = queues.layout(),
            .position = queues.layout()->locate(row),
            .source = draw.source,
            .lane = static_cast<uint32_t>((cursor * all_rows.size()) + bucket)};
  }

  // Buckets, and the numbers of draws in them.
  std::vector<std::pair<uint32_t, uint64_t>> draws_with(uint32_t source, uint64_t document,
                                                        uint64_t epoch) {
    const Queues& queues = queues_of(source, epoch);
    std::vector<std::pair<uint32_t, uint64_t>> result;
    for (const uint64_t row : queues.layout()->rows_with(document, epochs_[source].lengths())) {
      const auto [bucket, place] = queues.place_of(row);
      const uint64_t rows = sources_[source].size->rows[bucket];
      uint64_t lane = 0;
      while (first_place(lane + 1, rows) <= place) ++lane;
      result.emplace_back(bucket,
                          (epoch * rows) + ((place - first_place(lane, rows)) * lanes_) + lane);
    }
    return result;
  }

  const std::vector<Stage>& stages_;
  std::vector<Epochs>& epochs_;
  std::vector<Source> sources_;
  uint64_t lanes_;  // The first stage's, for the whole run.
  BucketSchedule schedule_;
};

}  // namespace

std::unique_ptr<Order> make_bucket_order(const Run& run, const std::vector<Stage>& stages,
                                         std::vector<Epochs>& sources) {
  return std::make_unique<BucketOrder>(run, stages, sources);
}

}  // namespace headrace
