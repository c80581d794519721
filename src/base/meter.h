// Counts what reading some files costs, in whichever layer the cost arises.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/histogram.h"
#include "base/interrupt.h"

namespace headrace {

// Thread-safe.
class Meter {
 public:
  enum Event : std::uint8_t {
    kRequest,
    kRetry,
    kHedge,
    kThrottled,    // An answer of 429.
    kServerError,  // One of 500 to 599.
    kHitByte,
    kFetchedByte,
    kFallback,  // A fetch that the cache's disk could not take.
    kFailure,   // A read that failed for good, or gave damaged bytes.
    kEvents,
  };

  struct File {
    uint64_t fetches = 0;
    Duration time{};
    uint32_t running = 0;
    Clock::time_point quiet_since;  // While some run: when the first began, or the last ended.
  };

  struct Reading {
    std::array<uint64_t, kEvents> events{};
    Histogram fetch_us;
    std::vector<std::pair<std::string, File>> slowest_files;  // By their time, the longest first.
    std::string stuck_file;  // The one whose fetches have been quiet for longest, if any run.
    Duration stuck_for{};
  };

  // While it lives, this thread's events and fetches are those of one file of one meter.
  class Scope {
   public:
    Scope(Meter& meter, File& file)
        : meter_(meter), file_(file), outer_(std::exchange(current(), this)) {}
    ~Scope() { current() = outer_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    friend class Meter;
    static const Scope*& current();

    Meter& meter_;
    File& file_;
    const Scope* outer_;
  };

  // Lives for one read of the store itself, with its retries, whether or not it succeeds.
  class Fetch {
   public:
    Fetch();
    ~Fetch();
    Fetch(const Fetch&) = delete;
    Fetch& operator=(const Fetch&) = delete;

    Duration elapsed() const { return since(start_); }

   private:
    const Scope* scope_ = Scope::current();
    Clock::time_point start_ = Clock::now();
  };

  // Outside a scope, this and a fetch count for nothing.
  static void note(Event event, uint64_t count = 1);

  // It lives as long as the meter, which alone reads and writes it.
  File& file(const std::string& key);
  void add(Event event, uint64_t count = 1) {
    events_[event].fetch_add(count, std::memory_order_relaxed);
  }
  Reading read(size_t most_files) const;

 private:
  std::array<std::atomic<uint64_t>, kEvents> events_{};
  mutable std::mutex mutex_;
  std::unique_ptr<Histogram> fetch_us_;  // Null until the first.
  std::map<std::string, File> files_;
};

}  // namespace headrace
