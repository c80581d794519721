#include "base/ticker.h"

namespace headrace {

Ticker::Ticker(std::function<Duration()> task)
    : thread_([this, task = std::move(task)](const std::stop_token& stop) {
        const Interruptible until_stopped(stop);
        while (!stop.stop_requested()) {
          const Duration pause = task();
          std::unique_lock lock(mutex_);
          woken_.wait_for(lock, stop, pause, [this] { return is_woken_; });
          is_woken_ = false;
        }
      }) {}

void Ticker::wake() {
  const std::lock_guard lock(mutex_);
  is_woken_ = true;
  woken_.notify_one();
}

}  // namespace headrace
