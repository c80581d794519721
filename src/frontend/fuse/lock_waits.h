// Requests that wait for a lock. They hold no thread, since the unlocking needs one.
#pragma once

#include <atomic>
#include <list>

#include "base/ticker.h"
#include "frontend/fuse/libfuse.h"

namespace headrace::fuse {

// Thread-safe. Dropping it fails those that still wait.
class LockWaits {
 public:
  LockWaits();
  ~LockWaits();
  LockWaits(const LockWaits&) = delete;
  LockWaits& operator=(const LockWaits&) = delete;

  // `attempt` is called until it returns true or throws, or a signal interrupts the request.
  void add(fuse_req_t request, std::function<bool()> attempt);
  // A lock has been given up here, so that all should try at once.
  void wake();

 private:
  struct Wait {
    fuse_req_t request;
    std::function<bool()> attempt;
    Clock::time_point since = Clock::now();
    Clock::time_point tried_at = Clock::now();
  };

  Duration poll();
  static bool has_ended(Wait& wait, bool must_try);

  std::mutex mutex_;
  std::list<Wait> arrived_;
  std::atomic<bool> is_woken_{false};
  std::list<Wait> waits_;  // The ticker's.
  Ticker ticker_;
};

}  // namespace headrace::fuse
