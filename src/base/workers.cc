#include "base/workers.h"

#include <exception>
#include <system_error>
#include <utility>

namespace headrace {

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    stop_.request_stop();
  }
  posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::add_thread() {
  if (threads_.size() >= std::min<size_t>(running_ + tasks_.size(), most_threads_)) return;
  try {
    threads_.emplace_back([this] { work(); });
  } catch (const std::system_error&) {
    if (threads_.empty()) throw;  // Otherwise fewer threads do the work.
  }
}

void Workers::post(uint64_t rank, std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (stop_.stop_requested()) return;
  tasks_.emplace(rank, std::move(task));
  add_thread();
  const bool has_room = can_start();
  lock.unlock();
  if (has_room) posted_.notify_one();
}

void Workers::set_limit(unsigned most_threads) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(most_threads_, most_threads) >= most_threads || stop_.stop_requested()) return;
  for (size_t i = threads_.size(); i < most_threads_; ++i) add_thread();
  posted_.notify_all();
}

void Workers::work() {
  const Interruptible until_stopped(stop_.get_token());
  std::unique_lock lock(mutex_);
  while (true) {
    posted_.wait(lock, [this] { return stop_.stop_requested() || can_start(); });
    if (stop_.stop_requested()) return;
    ++running_;
    {
      const auto task = tasks_.extract(tasks_.begin());
      lock.unlock();
      task.mapped()();
    }
    lock.lock();
    --running_;
  }
}

void parallel_for(size_t count, unsigned threads, const std::function<void(size_t)>& job,
                  const std::function<void()>& idle) {
  if ((count <= 1 || threads <= 1) && !idle) {
    for (size_t i = 0; i < count; ++i) job(i);
    return;
  }
  std::mutex mutex;
  std::condition_variable changed;
  size_t started = 0;
  size_t finished = 0;
  std::exception_ptr failure;
  const auto work = [&] {
    std::unique_lock lock(mutex);
    try {
      for (; started < count && !failure; ++finished) {
        const size_t number = started++;
        lock.unlock();
        check_interrupt();
        job(number);
        lock.lock();
      }
    } catch (...) {
      lock.lock();
      if (!failure) failure = std::current_exception();
    }
    changed.notify_one();
  };
  Workers workers(std::max(threads, 1U));
  for (size_t i = 0; i < std::min<size_t>(count, std::max(threads, 1U)); ++i) workers.post(0, work);
  std::unique_lock lock(mutex);
  while (
      !changed.wait_for(lock, kInterruptInterval, [&] { return failure || finished == count; })) {
    lock.unlock();
    check_interrupt();
    if (idle) idle();
    lock.lock();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace headrace
