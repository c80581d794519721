#include "loader/prefetcher.h"

#include <algorithm>

namespace headrace {
namespace {

// The pace is unknown at the start, and a slow consumer gains minutes against an outage.
constexpr uint64_t kLeastAheadBytes = 128 * kMiB;
constexpr double kAheadBytesPerSecondAway = 2.5 * kGiB;
constexpr uint64_t kMostAheadBytes = 4 * kGiB;
constexpr uint64_t kMostAheadRows = 131'072;
constexpr uint32_t kRowsBeforeStocking = 4;
constexpr double kNearSeconds = 0.06;
constexpr double kSafetyFactor = 3;
constexpr std::chrono::milliseconds kStockInterval{250};

using Supply = OpenWindow::Supply;

}  // namespace

Prefetcher::Prefetcher(PlanStep plan, uint64_t first_step,
                       const std::vector<std::shared_ptr<const Source>>& sources,
                       WindowCache& windows, std::shared_ptr<HostCache> cache,
                       std::unique_ptr<Forecaster> forecaster)
    : sources_(sources),
      windows_(windows),
      cache_(std::move(cache)),
      forecaster_(std::move(forecaster)),
      survey_(std::move(plan), first_step),
      first_step_(first_step),
      fetches_(first_step, cache_) {}

std::optional<StepToRead> Prefetcher::next() {
  if (since(stock_taken_at_) > kStockInterval) take_stock();
  if (ahead_.empty() && !send_next()) {
    survey_.check();
    return std::nullopt;
  }
  auto [step, cost] = std::move(ahead_.front());
  ahead_.pop_front();
  ahead_cost_.bytes -= cost.bytes;
  ahead_cost_.small_bytes -= cost.small_bytes;
  ahead_rows_ -= step.rows.size();
  taken_bytes_ += step.step == first_step_ ? 0 : cost.bytes;
  while (wants_more() && send_next()) {
  }
  // Media may be fetched as late as it is decoded.
  forecaster_->set_steps(has_media_ ? step.step : fetches_.fetched_step(), step.step,
                         has_media_ ||
                             ahead_cost_.small_bytes > cache_->options().memory_bytes / 2 ||
                             windows_.memory().cached_bytes > 0);
  return std::move(step);
}

void Prefetcher::take_stock() {
  const double pace =
      static_cast<double>(std::exchange(taken_bytes_, 0)) / seconds_of(since(stock_taken_at_));
  bytes_per_second_ += (pace - bytes_per_second_) / 4;
  stock_taken_at_ = Clock::now();
  round_trip_seconds_ = seconds_of(cache_->longest_round_trip());
  // The rest is for the pages at the blocks' edges, and for what eviction takes early.
  cache_share_bytes_ = cache_->usage().capacity_bytes / 4 * 3 / std::max<size_t>(cache_->jobs(), 1);
}

// The windows in memory count too: they pass through the cache, and would push the others out.
bool Prefetcher::has_room_in_cache(uint64_t bytes) const {
  const WindowMemory& memory = windows_.memory();
  return memory.used_bytes() + memory.cached_bytes + bytes <= cache_share_bytes_;
}

// From a near store the first batch waits for bandwidth more than for round trips, so it gets its
// own rows, and nothing else is fetched meanwhile.
bool Prefetcher::is_hurrying() const {
  return round_trip_seconds_ < kNearSeconds && !has_fetched(first_step_);
}

bool Prefetcher::wants_more() const {
  if (is_hurrying()) return false;
  const double needed = std::max(kSafetyFactor * bytes_per_second_ * seconds_of(fetches_.latency()),
                                 kAheadBytesPerSecondAway * std::min(round_trip_seconds_, 0.1));
  return static_cast<double>(ahead_cost_.bytes) <
             std::clamp<double>(needed, kLeastAheadBytes, kMostAheadBytes) &&
         ahead_rows_ < kMostAheadRows &&
         windows_.memory().used_bytes() <= windows_.memory().limit_bytes &&
         ahead_cost_.small_bytes < std::max(cache_->options().memory_bytes / 2, cache_share_bytes_);
}

bool Prefetcher::send_next() {
  const PlannedStep* const planned = survey_.peek();
  if (planned == nullptr) return false;
  if (!sending_) {
    sending_ =
        std::make_unique<Sending>(Sending{windows_.open(*planned), fetches_.open(planned->step)});
  }
  for (size_t& i = sending_->rows_sent; i < planned->rows.size(); ++i) {
    const RowToRead& row = sending_->step.rows[i];
    if (!row.window || row.window->supply() >= Supply::kCache) continue;
    try {
      if (!supply(planned->rows[i], row)) return false;
    } catch (const Error&) {
      row.window->set_supply(Supply::kPieces, 0);  // Reading the row throws it in its turn.
    }
  }
  ahead_cost_.bytes += sending_->cost.bytes;
  ahead_cost_.small_bytes += sending_->cost.small_bytes;
  ahead_rows_ += planned->rows.size();
  ahead_.emplace_back(std::move(sending_->step), sending_->cost);
  sending_.reset();
  survey_.pop();
  return true;
}

std::optional<Supply> Prefetcher::choose_supply(const PlannedRow& planned,
                                                const WindowCost& cost) const {
  const uint64_t window_bytes = cost.token_bytes;
  const bool has_few_documents = cost.row_bytes < window_bytes / 8;
  // A first batch of hundreds of rows would otherwise wait for as many windows.
  const bool is_urgent =
      sending_->step.step == first_step_ &&
      ((is_hurrying() && has_few_documents) || sending_->cost.whole_bytes() >= kLeastAheadBytes);
  if (is_urgent || !cost.may_be_whole || !survey_.is_worth_whole(planned)) return Supply::kPieces;
  if (!sources_[planned.source]->is_media() && windows_.memory().has_room_for_remote(window_bytes))
    return Supply::kMemory;
  if (has_room_in_cache(window_bytes)) return Supply::kCache;
  // A short lead means that the open windows take all the room, and waiting will not help.
  const uint64_t room = std::max(windows_.memory().remote_limit_bytes(), cache_share_bytes_);
  if (ahead_cost_.whole_bytes() <= room / 8) return Supply::kPieces;
  return std::nullopt;
}

bool Prefetcher::supply(const PlannedRow& planned, const RowToRead& row) {
  const auto& source = sources_[row.source];
  if (source->remote() == nullptr) return true;
  has_media_ = has_media_ || source->is_media();
  const WindowCost cost = source->cost_of(planned);
  const std::optional<Supply> chosen = choose_supply(planned, cost);
  if (!chosen) return false;
  const auto add = [this](uint64_t bytes, bool is_small) {
    sending_->cost.bytes += bytes;
    sending_->cost.small_bytes += is_small ? bytes : 0;
  };
  if (row.window->supply() == Supply::kOnDemand) {
    fetches_.fetch_lengths(sending_->ticket, source, planned);
    add(cost.index_bytes, true);
  }
  row.window->set_supply(*chosen, cost.token_bytes);
  if (chosen == Supply::kPieces) {
    fetches_.fetch_row(sending_->ticket, row);
    add(cost.row_bytes, true);
    // A light source's window is read too slowly for the survey to judge, or to be kept in memory.
    if (cost.may_be_whole && !row.window->is_stocked() &&
        row.window->single_rows() >= kRowsBeforeStocking && survey_.outlasts(planned) &&
        has_room_in_cache(cost.token_bytes + (cache_share_bytes_ / 4))) {
      row.window->stock(cost.token_bytes);
      fetches_.fetch_window(sending_->ticket, row.window, Supply::kCache);
      add(cost.token_bytes, false);
    }
  } else {
    fetches_.fetch_window(sending_->ticket, row.window, *chosen);
    add(cost.token_bytes, false);
  }
  return true;
}

}  // namespace headrace
