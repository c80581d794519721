// A thread that repeats a task: after each pause, or sooner if it is woken.
#pragma once

#include <thread>

#include "base/interrupt.h"

namespace headrace {

// Thread-safe. Dropping it interrupts the task and waits for it.
class Ticker {
 public:
  // `task` starts at once, returns the next pause, and must not throw.
  explicit Ticker(std::function<Duration()> task);

  // The task will start once more after this call.
  void wake();
  // As dropping it does, but it may still be woken.
  void stop() { thread_ = {}; }

 private:
  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_woken_ = false;
  std::jthread thread_;
};

}  // namespace headrace
