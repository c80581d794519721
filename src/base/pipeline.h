// Runs jobs on threads, ahead of one consumer, and hands it their results in order.
#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/integers.h"

namespace headrace {

template <typename Result>
class Pipeline {
 public:
  using Job = std::function<Result()>;
  // Makes the next job, or an empty one at the end. One thread calls it at a time.
  using Source = std::function<Job()>;

  // At most `depth` jobs are running or waiting to be taken. Long ones start as soon as there is
  // room.
  Pipeline(Source source, unsigned threads, size_t depth, bool has_long_jobs = false)
      : source_(std::move(source)), has_long_jobs_(has_long_jobs), slots_(depth) {
    try {
      for (unsigned i = 0; i < threads; ++i) threads_.emplace_back([this] { work(); });
    } catch (...) {
      stop();
      throw;
    }
  }

  // Waits for the jobs that are running.
  ~Pipeline() { stop(); }

  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  // Whether `take` would return at once.
  bool ready() {
    const std::lock_guard lock(mutex_);
    return is_ready();
  }

  bool wait(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    return finished_.wait_for(lock, timeout, [this] { return is_ready(); });
  }

  // Runs one job on the calling thread. False if none can be started.
  bool help() {
    std::unique_lock lock(mutex_);
    if (!can_start()) return false;
    run_one(lock);
    return true;
  }

  // The next result, or none at the end. What the source or a job threw is thrown here, in its
  // turn. Calls `idle` every few hundredths of a second while it waits.
  std::optional<Result> take(const std::function<void()>& idle) {
    std::unique_lock lock(mutex_);
    while (!is_ready()) {
      if (finished_.wait_for(lock, kIdleInterval, [this] { return is_ready(); })) break;
      lock.unlock();
      idle();
      lock.lock();
    }
    if (taken_ >= end_) return std::nullopt;
    Slot slot = std::exchange(slots_[taken_++ % slots_.size()], {});
    // Waking a thread costs as much as a small job, so each waking gets several.
    const bool wake = started_ - taken_ <= slots_.size() / 2;
    lock.unlock();
    if (has_long_jobs_)
      room_.notify_one();
    else if (wake)
      room_.notify_all();
    if (slot.failure) std::rethrow_exception(slot.failure);
    return std::move(slot.result);
  }

 private:
  static constexpr std::chrono::milliseconds kIdleInterval{40};

  struct Slot {
    std::optional<Result> result;
    std::exception_ptr failure;
    bool done = false;
  };

  bool is_ready() const { return taken_ >= end_ || slots_[taken_ % slots_.size()].done; }
  bool can_start() const { return started_ < end_ && started_ - taken_ < slots_.size(); }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      room_.wait(lock, [this] { return stopping_ || can_start(); });
      if (stopping_) return;
      run_one(lock);
    }
  }

  // Holds `lock` on entry and on return.
  void run_one(std::unique_lock<std::mutex>& lock) {
    ++started_;
    lock.unlock();
    Slot slot;
    Job job;
    uint64_t index = 0;
    {
      const std::lock_guard turn(source_mutex_);
      index = made_++;
      try {
        if (!source_ended_) job = source_();
      } catch (...) {
        slot.failure = std::current_exception();
      }
      source_ended_ = !job;
    }
    try {
      if (job) slot.result = job();
    } catch (...) {
      slot.failure = std::current_exception();
    }
    job = nullptr;
    slot.done = true;
    lock.lock();
    if (!slot.result) end_ = std::min(end_, slot.failure ? index + 1 : index);
    slots_[index % slots_.size()] = std::move(slot);
    if (index == taken_) finished_.notify_one();
  }

  void stop() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    room_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  std::mutex source_mutex_;
  Source source_;
  bool has_long_jobs_;
  uint64_t made_ = 0;
  bool source_ended_ = false;

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable finished_;
  std::vector<Slot> slots_;
  uint64_t started_ = 0;
  uint64_t taken_ = 0;
  uint64_t end_ = kNever;
  bool stopping_ = false;

  std::vector<std::thread> threads_;
};

}  // namespace headrace
