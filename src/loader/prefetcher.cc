#include "loader/prefetcher.h"

#include <algorithm>

namespace headrace {
namespace {

// The pace is unknown at the start, and a slow consumer gains minutes against an outage.
constexpr uint64_t kLeastAheadBytes = 128 * kMiB;
constexpr uint64_t kMostAheadBytes = 4 * kGiB;
constexpr uint64_t kMostAheadRows = 131'072;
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
  while (ahead_.empty() || wants_more()) {
    const PlannedStep* planned = survey_.peek();
    if (planned == nullptr) break;
    send_next(*planned);
    survey_.pop();
  }
  if (ahead_.empty()) {
    survey_.check();
    return std::nullopt;
  }
  auto [step, cost] = std::move(ahead_.front());
  ahead_.pop_front();
  ahead_cost_.bytes -= cost.bytes;
  ahead_cost_.small_bytes -= cost.small_bytes;
  ahead_rows_ -= step.rows.size();
  taken_bytes_ += cost.bytes;
  forecaster_->set_steps(fetches_.fetched_step(), step.step,
                         ahead_cost_.small_bytes > cache_->options().memory_bytes / 2 ||
                             windows_.memory().cached_bytes > 0);
  return std::move(step);
}

void Prefetcher::take_stock() {
  const double pace =
      static_cast<double>(std::exchange(taken_bytes_, 0)) / seconds_of(since(stock_taken_at_));
  bytes_per_second_ += (pace - bytes_per_second_) / 4;
  stock_taken_at_ = Clock::now();
  // The rest is for the pages at the blocks' edges, and for what eviction takes early.
  cache_share_bytes_ = cache_->usage().capacity_bytes / 4 * 3 / std::max<size_t>(cache_->jobs(), 1);
}

// The windows in memory count too: they pass through the cache, and would push the others out.
bool Prefetcher::has_room_in_cache(uint64_t bytes) const {
  const WindowMemory& memory = windows_.memory();
  return memory.used_bytes() + memory.cached_bytes + bytes <= cache_share_bytes_;
}

bool Prefetcher::wants_more() const {
  const double needed = kSafetyFactor * bytes_per_second_ * seconds_of(fetches_.latency());
  const WindowMemory& memory = windows_.memory();
  const uint64_t room = std::max(memory.remote_limit_bytes(), cache_share_bytes_);
  if (ahead_cost_.bytes >= std::clamp(static_cast<uint64_t>(std::min(needed, 1e18)),
                                      kLeastAheadBytes, kMostAheadBytes) ||
      ahead_rows_ >= kMostAheadRows || memory.used_bytes() > memory.limit_bytes ||
      ahead_cost_.small_bytes >= std::max(cache_->options().memory_bytes / 2, cache_share_bytes_)) {
    return false;
  }
  // With no room, a short lead means that the open windows take it all, and waiting will not help.
  return memory.has_room_for_remote(largest_window_bytes_) ||
         has_room_in_cache(largest_window_bytes_) ||
         ahead_cost_.bytes - ahead_cost_.small_bytes < room / 8;
}

void Prefetcher::send_next(const PlannedStep& planned) {
  StepToRead step = windows_.open(planned);
  Cost cost;
  const std::shared_ptr<Fetches::Ticket> ticket = fetches_.open(step.step);
  for (size_t i = 0; i < step.rows.size(); ++i) {
    const RowToRead& row = step.rows[i];
    if (!row.window || row.window->supply() >= Supply::kCache) continue;
    // A first batch of hundreds of rows would otherwise wait for as many windows.
    const bool is_urgent = step.step == first_step_ && cost.bytes >= kLeastAheadBytes / 2;
    try {
      supply(planned.rows[i], row, is_urgent, ticket, cost);
    } catch (const Error&) {
      row.window->set_supply(Supply::kPieces, 0);  // Reading the row throws it in its turn.
    }
  }
  ahead_cost_.bytes += cost.bytes;
  ahead_cost_.small_bytes += cost.small_bytes;
  ahead_rows_ += step.rows.size();
  ahead_.emplace_back(std::move(step), cost);
}

void Prefetcher::supply(const PlannedRow& planned, const RowToRead& row, bool is_urgent,
                        const std::shared_ptr<Fetches::Ticket>& ticket, Cost& cost) {
  const auto& source = sources_[row.source];
  if (source->dataset()->remote_pair() == nullptr) return;
  const auto add = [&cost](uint64_t bytes, bool is_small) {
    cost.bytes += bytes;
    cost.small_bytes += is_small ? bytes : 0;
  };
  const auto [index_bytes, bytes, row_bytes] = source->cost_of(planned);
  if (row.window->supply() == Supply::kOnDemand) {
    fetches_.fetch_lengths(ticket, source, planned);
    add(index_bytes, true);
  }
  Supply chosen = Supply::kPieces;
  if (!is_urgent && survey_.is_worth_whole(planned)) {
    largest_window_bytes_ = std::max(largest_window_bytes_, bytes);
    if (has_room_in_cache(bytes)) chosen = Supply::kCache;
    if (windows_.memory().has_room_for_remote(bytes)) chosen = Supply::kMemory;
  }
  row.window->set_supply(chosen, bytes);
  if (chosen == Supply::kPieces) {
    fetches_.fetch_row(ticket, row);
    add(row_bytes, true);
  } else {
    fetches_.fetch_window(ticket, row.window);
    add(bytes, false);
  }
}

}  // namespace headrace
