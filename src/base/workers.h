// Threads for work that mostly waits, such as requests to a server.
#pragma once

#include <map>
#include <thread>
#include <vector>

#include "base/integers.h"
#include "base/interrupt.h"

namespace headrace {

// Thread-safe. A thread starts when a task finds none idle.
class Workers {
 public:
  explicit Workers(unsigned most_threads) : most_threads_(most_threads) {}
  // Drops the tasks that have not started, interrupts the others and waits for them.
  ~Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  // Tasks start in order of `rank`, lowest first, and then of posting. One may post others, and
  // must not throw.
  void post(uint64_t rank, std::function<void()> task);

  // Threads above it finish their tasks, and then rest.
  void set_limit(unsigned most_threads);

 private:
  void work();
  void add_thread();
  bool can_start() const { return !tasks_.empty() && running_ < most_threads_; }

  unsigned most_threads_;
  std::stop_source stop_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::multimap<uint64_t, std::function<void()>> tasks_;
  size_t running_ = 0;
  std::vector<std::thread> threads_;
};

// Calls `job` with 0 to `count` - 1, on up to `threads` threads. The first failure, or an interrupt
// of the caller, interrupts the rest and is thrown. `idle` is called on the caller's thread while
// it waits.
void parallel_for(size_t count, unsigned threads, const std::function<void(size_t)>& job,
                  const std::function<void()>& idle = {});

}  // namespace headrace
