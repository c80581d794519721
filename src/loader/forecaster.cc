#include "loader/forecaster.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr std::chrono::milliseconds kTick{100};
constexpr std::chrono::milliseconds kClockInterval{2};
constexpr size_t kPaceTicks = 600;
// Beyond this many cachefuls, a page has little chance of being kept until its turn.
constexpr uint64_t kHorizonCaches = 8;
// No forecast is needed until the cache is this close to full.
constexpr uint64_t kRoomyBytes = 2 * kGiB;

}  // namespace

Forecaster::Forecaster(Run run, std::vector<std::shared_ptr<const Source>> sources, Ranks ranks,
                       Interval steps, std::shared_ptr<HostCache> cache)
    : cache_(std::move(cache)),
      taken_step_(steps.begin),
      itinerary_(std::move(run), std::move(sources), ranks, steps) {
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
      unpublished_visits_ += itinerary_.advance(taken_step_, kHorizonCaches * usage.capacity_bytes);
      if (unpublished_visits_ > itinerary_.visits().size() / 16 ||
          (unpublished_visits_ > 0 && itinerary_.has_ended()))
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

void Forecaster::publish() {
  std::vector<Use> uses;
  for (const Visit& visit : itinerary_.visits()) {
    for (const StoredRange& range : visit.ranges)
      uses.push_back({object_name(range.file.store->server(), range.file.key),
                      pages_of(range.bytes), visit.first_step, visit.end_step});
    const auto dataset = itinerary_.source(visit).dataset();
    for (const Dataset::Extent& extent : visit.extents) {
      const Place& pair = dataset->pair_of(extent.shard);
      uses.push_back({object_name(pair.store->server(), pair.key + ".bin"), pages_of(extent.bytes),
                      visit.first_step, visit.end_step});
    }
  }
  owned_forecast_->set_uses(uses);
  unpublished_visits_ = 0;
}

}  // namespace headrace
