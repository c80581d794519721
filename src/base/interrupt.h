// Lets a thread be stopped while it waits deep inside a store, where a retry may last minutes.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>

namespace headrace {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::microseconds;

// The longest that a wait may go without calling `check_interrupt`.
inline constexpr Duration kInterruptInterval = std::chrono::milliseconds(40);

inline Duration since(Clock::time_point start) {
  return std::chrono::duration_cast<Duration>(Clock::now() - start);
}

inline double seconds_of(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// While it lives, this thread's waits call `check`, which may throw. The innermost one counts, so
// clean-up that must not be cut short makes one whose check does nothing.
class Interruptible {
 public:
  explicit Interruptible(std::function<void()> check);
  // Throws kCancelled once a stop is requested.
  explicit Interruptible(std::stop_token stop);
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

 private:
  std::function<void()> check_;
  const std::function<void()>* outer_;
};

// While it lives, this thread's waits also throw kIo, as "WHAT took over TIME", after `limit`.
class TimeLimit {
 public:
  TimeLimit(Duration limit, std::string what);

 private:
  Interruptible until_late_;
};

void check_interrupt();

// The check that counts now, or null: for an inner one that adds to it.
const std::function<void()>* current_interrupt();

void sleep_interruptibly(Duration duration);

// `lock` is not held if this throws.
template <typename Predicate>
void wait_interruptibly(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                        const Predicate& is_done) {
  while (!changed.wait_for(lock, kInterruptInterval, is_done)) {
    lock.unlock();
    check_interrupt();
    lock.lock();
  }
}

}  // namespace headrace
