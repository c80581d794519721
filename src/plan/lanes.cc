#include "plan/lanes.h"

#include <algorithm>
#include <numeric>

namespace headrace {
namespace {

using Rows = std::vector<Interval>;

uint64_t total(const Rows& rows) {
  uint64_t count = 0;
  for (const Interval& interval : rows) count += interval.size();
  return count;
}

void append(Rows& rows, Interval interval) {
  if (!rows.empty() && rows.back().end == interval.begin) {
    rows.back().end = interval.end;
  } else {
    rows.push_back(interval);
  }
}

void drop_front(Rows& rows, uint64_t count) {
  auto kept = rows.begin();
  for (; count > 0 && count >= kept->size(); ++kept) count -= kept->size();
  if (count > 0) kept->begin += count;
  rows.erase(rows.begin(), kept);
}

void move_tail(Rows& from, Rows& to, uint64_t count) {
  while (count > 0) {
    const uint64_t part = std::min(count, from.back().size());
    append(to, {from.back().end - part, from.back().end});
    from.back().end -= part;
    if (from.back().size() == 0) from.pop_back();
    count -= part;
  }
}

}  // namespace

Lanes::Lanes(const Mixture& mixture, uint32_t source, Interval draws)
    : mixture_(&mixture),
      source_(source),
      draws_(draws),
      leg_draws_{draws.begin, draws.begin},
      lanes_{Lane{.rows = {{0, draws.size()}}}} {}

void Lanes::seek(uint64_t draw) {
  while (draw >= leg_draws_.end) {
    finish_leg();
    begin_leg();
  }
}

std::vector<uint64_t> Lanes::draws_by_lane(Interval run_rows) const {
  const Shape& shape = span_->shape;
  const uint64_t origin = span_->rows.begin;
  std::vector<uint64_t> counts = span_->rotation.count_by_lane(
      span_->range(source_), {run_rows.begin - origin, run_rows.end - origin}, shape.lanes);
  std::ranges::rotate(counts, counts.end() - shape.lane_of(run_rows.begin));
  return counts;
}

void Lanes::finish_leg() {
  if (span_ == nullptr) return;
  const std::vector<uint64_t> counts = draws_by_lane(leg_rows_);
  for (size_t lane = 0; lane < lanes_.size(); ++lane) drop_front(lanes_[lane].rows, counts[lane]);
}

void Lanes::begin_leg() {
  const uint64_t draw = leg_draws_.end;
  span_ = &mixture_->span_of_draw(source_, draw);
  const uint64_t before = span_->drawn_before[source_];
  // Needs follow the span's plan and not its cut, which an edit may bring later.
  Interval planned{span_->rows.begin, span_->rows.begin + span_->rotation.period};
  if (draw > before) planned.begin = span_->row_of_draw(source_, draw);
  if (draws_.end - before < span_->range(source_).size()) {
    planned.end = span_->row_of_draw(source_, draws_.end);
  }
  leg_rows_ = {planned.begin, std::min(planned.end, span_->rows.end)};
  leg_draws_ = {draw, span_->draws_before(source_, leg_rows_.end)};

  const std::vector<uint64_t> needs = draws_by_lane(planned);
  if (needs.size() == lanes_.size()) {
    top_up(needs);
  } else {
    deal(needs);
  }
  for (Lane& lane : lanes_) lane.counted_until = kNever;
}

// Joins what is unread, and gives each lane what it needs and an equal part of the rest.
void Lanes::deal(const std::vector<uint64_t>& needs) {
  Rows unread;
  for (const Lane& lane : lanes_) {
    for (const Interval& interval : lane.rows) append(unread, interval);
  }
  const uint64_t spare = total(unread) - std::reduce(needs.begin(), needs.end());
  lanes_.assign(needs.size(), {});
  auto next = unread.begin();
  for (size_t lane = 0; lane < needs.size(); ++lane) {
    uint64_t count = needs[lane] + (spare / needs.size()) + (lane < spare % needs.size() ? 1 : 0);
    while (count > 0) {
      const uint64_t part = std::min(count, next->size());
      lanes_[lane].rows.push_back({next->begin, next->begin + part});
      next->begin += part;
      if (next->size() == 0) ++next;
      count -= part;
    }
  }
}

// Rows come from the nearest lanes that can spare them, which are likely to be on the same host.
void Lanes::top_up(const std::vector<uint64_t>& needs) {
  for (size_t taker = 0; taker < needs.size(); ++taker) {
    uint64_t has = total(lanes_[taker].rows);
    for (size_t turn = 2; has < needs[taker] && turn < 2 * needs.size(); ++turn) {
      const size_t giver = turn % 2 == 0 ? taker - (turn / 2) : taker + (turn / 2);
      const uint64_t holds = giver < needs.size() ? total(lanes_[giver].rows) : 0;
      if (holds == 0 || holds <= needs[giver]) continue;
      const uint64_t count = std::min(holds - needs[giver], needs[taker] - has);
      move_tail(lanes_[giver].rows, lanes_[taker].rows, count);
      has += count;
    }
  }
}

uint64_t Lanes::first_row_of_lane(uint32_t lane) const {
  const Shape& shape = span_->shape;
  return leg_rows_.begin + ((lane + shape.lanes - shape.lane_of(leg_rows_.begin)) % shape.lanes);
}

uint64_t Lanes::epoch_row(uint64_t run_row) {
  const uint32_t number = span_->shape.lane_of(run_row);
  Lane& lane = lanes_[number];
  if (lane.counted_until > run_row) {
    lane.counted_until = first_row_of_lane(number);
    lane.counted = 0;
  }
  const uint64_t origin = span_->rows.begin;
  lane.counted += span_->rotation.count(
      span_->range(source_), {lane.counted_until - origin, run_row - origin}, lanes_.size());
  lane.counted_until = run_row;

  uint64_t skip = lane.counted;
  auto interval = lane.rows.begin();
  for (; skip >= interval->size(); ++interval) skip -= interval->size();
  return interval->begin + skip;
}

std::optional<uint64_t> Lanes::run_row(uint64_t epoch_row) const {
  const uint64_t origin = span_->rows.begin;
  const Interval range = span_->range(source_);
  for (uint32_t lane = 0; lane < lanes_.size(); ++lane) {
    uint64_t index = 0;
    for (const Interval& interval : lanes_[lane].rows) {
      if (!interval.contains(epoch_row)) {
        index += interval.size();
        continue;
      }
      index += epoch_row - interval.begin;
      const Interval visits{first_row_of_lane(lane) - origin, leg_rows_.end - origin};
      if (index >= span_->rotation.count(range, visits, lanes_.size())) return std::nullopt;
      return origin + span_->rotation.find(range, visits, index, lanes_.size());
    }
  }
  return std::nullopt;
}

std::vector<Interval> Lanes::unread_after_leg() && {
  finish_leg();
  Rows all;
  for (const Lane& lane : lanes_) all.insert(all.end(), lane.rows.begin(), lane.rows.end());
  return joined(std::move(all));
}

}  // namespace headrace
