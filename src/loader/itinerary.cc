#include "loader/itinerary.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr size_t kMostVisits = 16'384;
constexpr uint64_t kRowsInTurn = 16'384;
constexpr uint64_t kMediaVisitsInTurn = 32;  // Each reads records.
constexpr uint64_t kSamplesInWindow = 32;
constexpr uint64_t kLongestStride = 64;
// A lane that has not been seen for this long has vanished, or its source has retired.
constexpr uint64_t kIdleSteps = uint64_t{1} << 20U;

}  // namespace

Itinerary::Itinerary(Run run, std::vector<std::shared_ptr<const Source>> sources, Ranks ranks,
                     Interval steps, std::set<uint32_t> left_out)
    : run_(std::move(run)),
      sources_(std::move(sources)),
      ranks_(ranks),
      steps_(steps),
      left_out_(std::move(left_out)) {}

void Itinerary::drop_past_visits(uint64_t now) {
  steps_.begin = std::min(std::max(steps_.begin, now), steps_.end);
  std::erase_if(open_visits_, [now](const auto& entry) {
    if (entry.second->last_seen_step + kIdleSteps > now) return false;
    entry.second->end_step = now;
    return true;
  });
  std::erase_if(media_windows_, [now](const auto& entry) { return entry.second->end_step <= now; });
  visits_.remove_if([now](const Visit& visit) { return visit.end_step <= now; });
  ahead_bytes_ = 0;
  for (const Visit& visit : visits_) ahead_bytes_ += visit.first_step >= now ? visit.bytes : 0;
}

size_t Itinerary::advance(uint64_t step, uint64_t horizon_bytes) {
  drop_past_visits(step);
  if (!plan_) plan_ = make_plan(run_, sources_);
  const uint64_t before = noted_;
  for (uint64_t rows = 0;
       rows < kRowsInTurn && (!has_media() || noted_ < before + kMediaVisitsInTurn);) {
    is_at_horizon_ = has_ended() || ahead_bytes_ >= horizon_bytes ||
                     visits_.size() >= kMostVisits || steps_.begin >= step + (64 * kIdleSteps);
    if (is_at_horizon_) break;
    const std::optional<PlannedStep> planned = plan_step(*plan_, steps_.begin, steps_.end, ranks_);
    if (!planned) {
      steps_.end = steps_.begin;
      continue;
    }
    uint64_t stride = kLongestStride;
    for (const PlannedRow& row : planned->rows) {
      if (!row.layout || left_out_.contains(row.source)) continue;
      stride = std::min(stride, row.layout->rows_of_window_at(row.position) / kSamplesInWindow);
      sources_[row.source]->is_media() ? note_media(row, planned->step) : note(row, planned->step);
    }
    rows += planned->rows.size() + 1;
    // At random, since a fixed stride could keep missing a source.
    steps_.begin =
        std::min(planned->step + 1 + scale_to(mix(0, planned->step), 2 * stride), steps_.end);
  }
  return noted_ - before;
}

// Its windows are small, and lanes may share them. So one visit lasts while any lane is seen there,
// and a little longer, since only some steps are looked at.
void Itinerary::note_media(const PlannedRow& row, uint64_t step) {
  const Source& source = *sources_[row.source];
  if (source.remote() == nullptr) return;
  auto known = media_windows_.find(row.window_id());
  if (known == media_windows_.end()) {
    Visit visit{row.source, row.window_id(), step};
    visit.ranges = source.ranges_of(row.window());
    for (const StoredRange& range : visit.ranges) visit.bytes += range.bytes.size();
    ahead_bytes_ += visit.bytes;
    visit.number = noted_++;
    known = media_windows_.emplace(row.window_id(), &visits_.emplace_back(std::move(visit))).first;
  }
  known->second->end_step = step + kLongestStride;
}

void Itinerary::note(const PlannedRow& row, uint64_t step) {
  const auto open = open_visits_.find({row.source, row.lane});
  if (open != open_visits_.end() && open->second->window == row.window_id()) {
    open->second->last_seen_step = step;
    return;
  }
  const Source& source = *sources_[row.source];
  if (source.remote() == nullptr) return;
  Visit visit{row.source, row.window_id(), step, kNever, step};
  for (const Interval& tokens : source.tokens_of(row.window())) {
    for (const Dataset::Extent& extent : source.dataset()->extents(tokens)) {
      visit.extents.push_back(extent);
      visit.bytes += extent.bytes.size();
    }
  }
  if (open != open_visits_.end()) open->second->end_step = step;
  ahead_bytes_ += visit.bytes;
  visit.number = noted_++;
  open_visits_[{row.source, row.lane}] = &visits_.emplace_back(std::move(visit));
}

}  // namespace headrace
