// The requests that bring steps' bytes, the earliest step's first.
#pragma once

#include <map>
#include <set>

#include "base/workers.h"
#include "loader/batch.h"

namespace headrace {

// Thread-safe.
class Fetches {
 public:
  // A step is fetched once nothing holds its ticket, or that of a step before it.
  class Ticket;

  Fetches(uint64_t first_step, std::shared_ptr<HostCache> cache);

  // For steps in order.
  std::shared_ptr<Ticket> open(uint64_t step);

  // The lengths of the documents in a window's blocks, all at once.
  void fetch_lengths(const std::shared_ptr<Ticket>& ticket,
                     const std::shared_ptr<const Source>& source, const PlannedRow& row);
  void fetch_window(const std::shared_ptr<Ticket>& ticket,
                    const std::shared_ptr<OpenWindow>& window, OpenWindow::Supply where);
  void fetch_row(const std::shared_ptr<Ticket>& ticket, const RowToRead& row);

  // The first step that is not fetched.
  uint64_t fetched_step() const { return fetched_step_; }

  // Throws what a fetch threw while this waited. One that failed earlier is left for the reader to
  // try again, since the store may have recovered. So is damage, which is for the row that has it.
  void wait_for(uint64_t step);

  // How long the slowest of the last windows took, leaving out their wait for a thread.
  Duration latency() const;

 private:
  template <typename Task>
  void post(const std::shared_ptr<Ticket>& ticket, Duration earlier, Task task);
  void close(uint64_t step);
  void fail(uint64_t step);

  std::shared_ptr<HostCache> cache_;
  mutable std::mutex mutex_;
  std::condition_variable advanced_;
  std::set<uint64_t> open_steps_;
  uint64_t first_step_;
  uint64_t end_step_;
  std::atomic<uint64_t> fetched_step_;
  std::multimap<uint64_t, std::exception_ptr*> waiters_;  // By step.
  std::atomic<Duration> latency_{Duration(0)};
  Workers workers_;
};

}  // namespace headrace
