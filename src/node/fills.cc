#include "node/fills.h"

#include "base/text.h"

namespace headrace::node {
namespace {

constexpr size_t kMostThreads = 128;
constexpr unsigned kMostTries = 8;
constexpr Duration kLongestFetch = std::chrono::seconds(60);
// A reader waits this long for others to let go of the cache's blocks.
constexpr Duration kWaitForRoom = std::chrono::seconds(10);
constexpr Duration kRoomInterval = std::chrono::milliseconds(10);
// And this long for its tenant's quota.
constexpr Duration kLongestQuotaWait = std::chrono::seconds(90);

bool is_demand(const Want& want) { return want.worth.kind == Worth::kDemanded; }

}  // namespace

void Fills::stop() {
  {
    const std::lock_guard lock(mutex_);
    stop_.request_stop();
  }
  changed_.notify_all();
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

void Fills::ensure(Want want, Done done) { enter({std::move(want), std::move(done)}); }

void Fills::enter(Waiter waiter) {
  const Want& want = waiter.want;
  Route route = route_to(standpoint_of(site_, want.passed), want.block.object().place,
                         want.block.index(), want.highest_level, want.via);
  if (const cluster::Member* const from = route.view->find(want.from))
    route = {.view = route.view, .holders = {from}};
  std::unique_lock lock(mutex_);
  if (stop_.stop_requested()) return;
  const Slices missing = site_.cache.missing(want.block, want.slices);
  if (missing == 0) {
    lock.unlock();
    waiter.done(std::nullopt);
    return;
  }
  const Slices span = slices_of(span_of(missing, want.block.bytes()));
  for (auto [at, end] = by_block_.equal_range(want.block.identity()); at != end; ++at) {
    Fill& fill = *at->second;
    // One that waits for another tenant's quota is no help.
    const bool is_held_up = fill.not_before > Clock::now() + kRoomInterval &&
                            fill.want.tenant->name != want.tenant->name;
    if ((slices_of(fill.range) & span) == 0 || fill.route.level > want.highest_level || is_held_up)
      continue;
    fill.waiters.push_back(std::move(waiter));
    return;
  }
  const auto free_at = turns_[want.tenant->name].crossing_time;
  if (route.crosses_zones &&
      (want.tenant->bandwidth == 0 || free_at > Clock::now() + kLongestQuotaWait)) {
    lock.unlock();
    waiter.done(Error(Code::kDenied, "{}: is in another zone, and the tenant {} may bring in {}/s",
                      printable(want.block.object().place), quote(want.tenant->name),
                      format_size(want.tenant->bandwidth)));
    return;
  }
  add(std::move(waiter), missing, std::move(route));
}

// Needs the lock.
void Fills::add(Waiter waiter, Slices missing, Route route) {
  Fill& fill = queue_.emplace_back();
  fill.want = waiter.want;
  const Want& want = fill.want;
  // One run of slices, so that nothing is fetched twice.
  fill.range = span_of(first_run_of(missing), want.block.bytes());
  fill.route = std::move(route);
  const cluster::View::Pool* const pool = fill.route.view->pool_of(want.block.object().place);
  fill.lane = fmt::format("{} {}", fill.route.level, pool != nullptr ? pool->origin.place : "");
  fill.waiters.push_back(std::move(waiter));
  Turns& turns = turns_[want.tenant->name];
  turns.served = std::max(turns.served, least_served_);
  if (fill.route.crosses_zones && want.tenant->bandwidth != kNever && pool != nullptr) {
    const double rate = static_cast<double>(want.tenant->bandwidth) /
                        static_cast<double>(std::max<size_t>(pool->size_of(site_.self.zone), 1));
    fill.not_before = std::max(turns.crossing_time, Clock::now());
    turns.crossing_time =
        fill.not_before +
        Duration(static_cast<int64_t>(1e6 * static_cast<double>(fill.range.size()) / rate));
  }
  by_block_.emplace(want.block.identity(), std::prev(queue_.end()));
  if (idle_threads_ < queue_.size() - running_fills_ && threads_.size() < kMostThreads) {
    try {
      threads_.emplace_back([this] { work(); });
      ++idle_threads_;
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer do the work.
    }
  }
  changed_.notify_one();
}

// Needs the lock. The oldest fill of the tenant that has had least.
Fills::Queue::iterator Fills::choose(Clock::time_point& wake_at) {
  const auto now = Clock::now();
  auto best = queue_.end();
  double least = 0;
  for (auto fill = queue_.begin(); fill != queue_.end(); ++fill) {
    if (fill->is_running) continue;
    if (fill->not_before > now && !fill->is_preempted) {
      wake_at = std::min(wake_at, fill->not_before);
      continue;
    }
    const bool has_room =
        running_fills_ < kMostRunning && running_bytes_ + fill->range.size() <= kMostRunningBytes;
    if (!has_room && running_[fill->lane] > 0) continue;
    const double served = turns_[fill->want.tenant->name].served;
    if (best == queue_.end() || served < least) std::tie(best, least) = std::pair(fill, served);
  }
  if (best != queue_.end()) least_served_ = least;
  return best;
}

std::optional<Error> Fills::perform(Fill& fill, bool is_crowded) {
  const Want& want = fill.want;
  try {
    const Interruptible until_stopped([this, &fill] {
      if (stop_.stop_requested() || fill.is_preempted) throw Error(Code::kCancelled, "it gave way");
    });
    check_interrupt();
    if (!site_.cache.reserve(want.block, slices_of(fill.range),
                             {want.tenant->name, want.worth, fill.route.is_extra})) {
      return Error(Code::kExists, "the node {} has no room in its cache", site_.self.id);
    }
    const TimeLimit limit(kLongestFetch, fmt::format("{}: a fetch", want.block.object().place));
    const Buffer buffer = buffers_.acquire(std::bit_ceil(fill.range.size()));
    const std::optional<Timing> timing = fetch(site_, fill.route,
                                               {.object = want.block.object(),
                                                .index = want.block.index(),
                                                .range = fill.range,
                                                .refetches = want.refetches,
                                                .tenant = want.tenant->name,
                                                .is_ahead = want.account || want.is_relayed,
                                                .via = want.via},
                                               is_crowded, {buffer.get(), fill.range.size()});
    if (want.account) want.account->moved_bytes += fill.range.size();
    site_.cache.write(want.block, fill.range.begin, {buffer.get(), fill.range.size()},
                      want.is_relayed);
    if (!timing) return std::nullopt;
    site_.shares.note(path_to(*fill.route.view, want.block.object().place), want.tenant->name,
                      fill.range.size());
    const std::lock_guard lock(mutex_);
    window_.note(fill.lane, timing->kind, fill.range.size(), timing->time);
    return std::nullopt;
  } catch (const Error& problem) {
    ++(fill.is_preempted ? site_.counters.preempted_fetches : site_.counters.failed_fetches);
    return problem;
  } catch (const std::exception& problem) {
    return Error(Code::kIo, "{}", problem.what());
  }
}

void Fills::work() {
  std::unique_lock lock(mutex_);
  while (!stop_.stop_requested()) {
    auto wake_at = Clock::now() + std::chrono::hours(1);
    const auto fill = choose(wake_at);
    if (fill == queue_.end()) {
      changed_.wait_until(lock, wake_at);
      continue;
    }
    const uint64_t bytes = fill->range.size();
    fill->is_running = true;
    turns_[fill->want.tenant->name].served += static_cast<double>(bytes) / fill->want.tenant->share;
    --idle_threads_, ++running_fills_, ++running_[fill->lane], running_bytes_ += bytes;
    if (queue_.size() > running_fills_) changed_.notify_one();
    const bool is_crowded = window_.has_queue() || running_bytes_ > window_.bytes();
    lock.unlock();
    const std::optional<Error> failure = perform(*fill, is_crowded);
    lock.lock();
    ++idle_threads_, --running_fills_, --running_[fill->lane], running_bytes_ -= bytes;
    const bool has_no_room = failure && failure->code() == Code::kExists;
    if (has_no_room && is_demand(fill->want) && since(fill->asked_at) < kWaitForRoom) {
      fill->is_running = false;
      fill->not_before = Clock::now() + kRoomInterval;
      continue;
    }
    auto listed = by_block_.lower_bound(fill->want.block.identity());
    while (listed->second != fill) ++listed;
    by_block_.erase(listed);
    Queue finished;
    finished.splice(finished.end(), queue_, fill);
    lock.unlock();
    for (Waiter& waiter : fill->waiters) {
      // What stopped the one who asked first need not stop the others.
      const bool is_first = &waiter == fill->waiters.data();
      const bool may_go_on =
          !failure || (failure->code() == Code::kCancelled && !(fill->is_preempted && is_first)) ||
          (!is_first &&
           (failure->code() == Code::kDenied || (has_no_room && !is_demand(fill->want))));
      if (may_go_on && (!failure || ++waiter.tries < kMostTries)) {
        enter(std::move(waiter));
      } else {
        waiter.done(failure);
      }
    }
    finished.clear();
    lock.lock();
  }
}

void Fills::preempt(const Account& account) {
  const std::lock_guard lock(mutex_);
  for (Fill& fill : queue_) {
    if (fill.want.account.get() == &account && fill.waiters.size() == 1) fill.is_preempted = true;
  }
  changed_.notify_one();
}

uint64_t Fills::window_bytes() const {
  const std::lock_guard lock(mutex_);
  return window_.bytes();
}

bool Fills::has_queue() const {
  const std::lock_guard lock(mutex_);
  return window_.has_queue();
}

Clock::time_point Fills::crossing_time(const std::string& tenant) const {
  const std::lock_guard lock(mutex_);
  const auto found = turns_.find(tenant);
  return found == turns_.end() ? Clock::time_point() : found->second.crossing_time;
}

}  // namespace headrace::node
