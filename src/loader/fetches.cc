#include "loader/fetches.h"

namespace headrace {
namespace {

constexpr unsigned kMostRequests = 128;
constexpr int kLatencyMemory = 512;  // In tasks.

// The most is enough for 100 MB/s at 100 ms, with the index's reads and the slow tail. A near
// server is kept busy by far fewer, and more would only take turns on the processor.
unsigned requests_for(Duration round_trip) {
  return static_cast<unsigned>(std::min<int64_t>(8 + (round_trip / Duration(800)), kMostRequests));
}

}  // namespace

class Fetches::Ticket {
 public:
  Ticket(Fetches& fetches, uint64_t step) : fetches_(fetches), step_(step) {}
  ~Ticket() { fetches_.close(step_); }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;

  uint64_t step() const { return step_; }

 private:
  Fetches& fetches_;
  uint64_t step_;
};

Fetches::Fetches(uint64_t first_step, std::shared_ptr<HostCache> cache)
    : cache_(std::move(cache)),
      first_step_(first_step),
      end_step_(first_step),
      fetched_step_(first_step),
      workers_(kMostRequests) {}

std::shared_ptr<Fetches::Ticket> Fetches::open(uint64_t step) {
  const std::lock_guard lock(mutex_);
  open_steps_.insert(step);
  end_step_ = step + 1;
  return std::make_shared<Ticket>(*this, step);
}

void Fetches::close(uint64_t step) {
  const std::lock_guard lock(mutex_);
  open_steps_.erase(step);
  fetched_step_ = open_steps_.empty() ? end_step_ : *open_steps_.begin();
  if (!waiters_.empty() && waiters_.begin()->first < fetched_step_) advanced_.notify_all();
}

// `task` is told how long the work for its window has taken so far.
template <typename Task>
void Fetches::post(const std::shared_ptr<Ticket>& ticket, Duration earlier, Task task) {
  workers_.post(ticket->step(), [this, ticket, earlier, task = std::move(task)] {
    const Clock::time_point start = Clock::now() - earlier;
    try {
      task(start);
      if (ticket->step() != first_step_)
        workers_.set_limit(requests_for(cache_->longest_round_trip()));
      const Duration known = latency_;
      latency_ = std::max(since(start), known - (known / kLatencyMemory));
    } catch (const Error& problem) {
      if (problem.code() != Code::kCorrupt) fail(ticket->step());
    } catch (...) {
      fail(ticket->step());
    }
  });
}

// With the exception that is being handled.
void Fetches::fail(uint64_t step) {
  const std::lock_guard lock(mutex_);
  for (auto waiter = waiters_.lower_bound(step); waiter != waiters_.end(); ++waiter) {
    if (!*waiter->second) *waiter->second = std::current_exception();
  }
  advanced_.notify_all();
}

void Fetches::fetch_lengths(const std::shared_ptr<Ticket>& ticket,
                            const std::shared_ptr<const Source>& source, const PlannedRow& row) {
  // All were read to count the rows, or none is needed.
  if (row.layout->geometry().is_by_documents() || source->is_media()) return;
  const std::vector<Interval> stretches = row.window().stretches();
  // Packing starts with the first, and finds the others in the cache or on their way.
  for (size_t i = 1; i < stretches.size(); ++i) {
    post(ticket, {},
         [source, tokens = stretches[i]](Clock::time_point) { source->covering(tokens); });
  }
  // The first step is waited for, so its checksums do not wait for the index.
  for (size_t i = 0; i < stretches.size() && ticket->step() == first_step_; ++i) {
    post(ticket, {}, [source, tokens = stretches[i]](Clock::time_point) {
      const auto dataset = source->dataset();
      for (const Dataset::Extent& extent : dataset->extents(tokens)) {
        dataset->shard(extent.shard).tokens.fetch_checksums(extent.bytes);
      }
    });
  }
}

void Fetches::fetch_window(const std::shared_ptr<Ticket>& ticket,
                           const std::shared_ptr<OpenWindow>& window, OpenWindow::Supply where) {
  post(ticket, {}, [this, ticket, window, where](Clock::time_point start) {
    const size_t blocks = window->count_blocks();
    for (size_t block = 0; block < blocks; ++block) {
      post(ticket, since(start),
           [window, block, where](Clock::time_point) { window->fetch_block(block, where); });
    }
  });
}

void Fetches::fetch_row(const std::shared_ptr<Ticket>& ticket, const RowToRead& row) {
  post(ticket, {}, [this, ticket, row](Clock::time_point start) {
    for (const Piece& piece : row.window->row(row.row)) {
      post(ticket, since(start),
           [window = row.window, piece](Clock::time_point) { window->fetch_piece(piece); });
    }
  });
}

void Fetches::wait_for(uint64_t step) {
  if (step < fetched_step_) return;
  std::exception_ptr failure;
  std::unique_lock lock(mutex_);
  const auto waiter = waiters_.emplace(step, &failure);
  try {
    wait_interruptibly(advanced_, lock, [&] { return step < fetched_step_ || failure; });
  } catch (...) {
    lock.lock();
    failure = std::current_exception();
  }
  waiters_.erase(waiter);
  if (failure) std::rethrow_exception(failure);
}

Duration Fetches::latency() const { return latency_; }

}  // namespace headrace
