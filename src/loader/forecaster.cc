#include "loader/forecaster.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr std::chrono::milliseconds kTick{100};
constexpr std::chrono::milliseconds kClockInterval{2};
constexpr size_t kPaceTicks = 600;
// Beyond this many cachefuls, a page has little chance of being kept until its turn.
constexpr uint64_t kHorizonCaches = 8;
constexpr size_t kMostVisits = 16'384;
constexpr uint64_t kRowsInTick = 16'384;
constexpr uint64_t kSamplesInWindow = 32;
constexpr uint64_t kLongestStride = 64;
// No forecast is needed until the cache is this close to full.
constexpr uint64_t kRoomyBytes = 2 * kGiB;
// A lane that has not been seen for this long has vanished, or its source has retired.
constexpr uint64_t kIdleSteps = uint64_t{1} << 20U;

}  // namespace

Forecaster::Forecaster(Run run, std::vector<std::shared_ptr<const Source>> sources, Ranks ranks,
                       Interval steps, std::shared_ptr<HostCache> cache)
    : run_(std::move(run)),
      sources_(std::move(sources)),
      ranks_(ranks),
      steps_(steps),
      cache_(std::move(cache)),
      taken_step_(steps.begin) {
  if (cache_->options().disk_bytes == 0) return;
  announce();
  thread_ = std::jthread([this](const std::stop_token& stop) { this->run(stop); });
}

// Even with no uses, it lets the host's other jobs reckon their shares.
bool Forecaster::announce() {
  if (!owned_forecast_ && cache_->usage().capacity_bytes > 0)
    owned_forecast_ = cache_->start_forecast();
  forecast_ = owned_forecast_.get();
  return owned_forecast_ != nullptr;
}

void Forecaster::set_steps(uint64_t fetched_step, uint64_t taken_step, bool relies_on_cache) {
  taken_step_ = taken_step;
  const JobClock clock{fetched_step, relies_on_cache ? taken_step : kNever, steps_per_second_};
  const Forecast* const forecast = forecast_;
  if (forecast == nullptr || (since(published_at_) < kClockInterval &&
                              (published_.reading_step != kNever) == relies_on_cache)) {
    return;
  }
  published_ = clock;
  published_at_ = Clock::now();
  try {
    forecast->set_clock(clock);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is only advice.
  }
}

void Forecaster::run(const std::stop_token& stop) {
  const Interruptible until_stopped(stop);
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  for (Duration pause(0);
       !never.wait_for(lock, stop, pause, [&stop] { return stop.stop_requested(); });) {
    pause = kTick;
    try {
      if (!announce()) continue;
      if (cache_->options().eviction != Eviction::kPlanned) return;
      measure_pace();
      const DiskCache::Usage usage = cache_->usage();
      if (usage.capacity_bytes == 0 || usage.capacity_bytes > usage.used_bytes + kRoomyBytes)
        continue;
      drop_past_visits();
      look_further(kHorizonCaches * usage.capacity_bytes);
      if (unpublished_visits_ > visits_.size() / 16 ||
          (unpublished_visits_ > 0 && steps_.size() == 0))
        publish();
    } catch (const std::exception&) {
      pause = 100 * kTick;  // If it is the loader's trouble too, the loader says so.
    }
  }
}

void Forecaster::measure_pace() {
  progress_.emplace_back(Clock::now(), taken_step_);
  if (progress_.size() > kPaceTicks) progress_.pop_front();
  const auto& [then, step] = progress_.front();
  steps_per_second_ =
      static_cast<double>(progress_.back().second - step + 1) / seconds_of(since(then) + kTick);
}

void Forecaster::drop_past_visits() {
  const uint64_t now = taken_step_;
  steps_.begin = std::min(std::max(steps_.begin, now), steps_.end);
  std::erase_if(open_visits_, [now](const auto& entry) {
    if (entry.second->last_seen_step + kIdleSteps > now) return false;
    entry.second->end_step = now;
    return true;
  });
  visits_.remove_if([now](const Visit& visit) { return visit.end_step <= now; });
  ahead_bytes_ = 0;
  for (const Visit& visit : visits_) ahead_bytes_ += visit.first_step >= now ? visit.bytes : 0;
}

void Forecaster::look_further(uint64_t horizon_bytes) {
  if (!plan_) plan_ = make_plan(run_, sources_);
  for (uint64_t rows = 0; rows < kRowsInTick && steps_.size() > 0 && ahead_bytes_ < horizon_bytes &&
                          visits_.size() < kMostVisits &&
                          steps_.begin < taken_step_ + (64 * kIdleSteps);) {
    const std::optional<PlannedStep> step = plan_step(*plan_, steps_.begin, steps_.end, ranks_);
    if (!step) {
      steps_.end = steps_.begin;
      return;
    }
    uint64_t stride = kLongestStride;
    for (const PlannedRow& row : step->rows) {
      if (!row.layout) continue;
      stride = std::min(stride, row.layout->rows_of_window_at(row.position) / kSamplesInWindow);
      note(row, step->step);
    }
    rows += step->rows.size() + 1;
    // At random, since a fixed stride could keep missing a source.
    steps_.begin = std::min(step->step + 1 + scale_to(mix(0, step->step), 2 * stride), steps_.end);
  }
}

void Forecaster::note(const PlannedRow& row, uint64_t step) {
  const auto open = open_visits_.find({row.source, row.lane});
  if (open != open_visits_.end() && open->second->window == row.window_id()) {
    open->second->last_seen_step = step;
    return;
  }
  const Source& source = *sources_[row.source];
  const auto dataset = source.dataset();
  if (dataset->remote_pair() == nullptr) return;
  Visit visit{.window = row.window_id(), .first_step = step, .last_seen_step = step};
  for (const Interval& tokens : source.tokens_of(row.window())) {
    for (const Dataset::Extent& extent : dataset->extents(tokens)) {
      const Place& pair = dataset->pair_of(extent.shard);
      visit.pages.emplace_back(object_name(pair.store->server(), pair.key + ".bin"),
                               pages_of(extent.bytes));
      visit.bytes += extent.bytes.size();
    }
  }
  if (open != open_visits_.end()) open->second->end_step = step;
  ahead_bytes_ += visit.bytes;
  ++unpublished_visits_;
  open_visits_[{row.source, row.lane}] = &visits_.emplace_back(std::move(visit));
}

void Forecaster::publish() {
  std::vector<Use> uses;
  for (const Visit& visit : visits_) {
    for (const auto& [name, pages] : visit.pages)
      uses.push_back({name, pages, visit.first_step, visit.end_step});
  }
  owned_forecast_->set_uses(uses);
  unpublished_visits_ = 0;
}

}  // namespace headrace
