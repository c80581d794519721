// Brings slices into the cache: once however many ask, with bounded memory, and fairly among
// tenants. Those who wait hold no thread.
#pragma once

#include <list>
#include <thread>

#include "base/buffer_pool.h"
#include "node/upstream.h"
#include "node/window.h"

namespace headrace::node {

struct Want {
  BlockCache::Pin block;
  Slices slices = 0;
  std::shared_ptr<const Tenant> tenant;
  Worth worth;                       // Below kDemanded, nobody is waiting for it.
  std::shared_ptr<Account> account;  // That which is charged, if any.
  uint32_t highest_level = kAnyLevel;
  std::string via;
  std::vector<std::string> passed;  // See BlockRequest.
  std::string from;                 // A node that hands it over.
  bool refetches = false;
  bool is_relayed = false;  // Another node wants it for an intent.
};

// Thread-safe.
class Fills {
 public:
  // With no failure, the slices are present. kExists means that the cache has no room for them,
  // and kCancelled that they were pre-empted.
  using Done = std::function<void(const std::optional<Error>& failure)>;

  // Beyond these, only a lane with nothing running may start: no lane can then starve another.
  static constexpr unsigned kMostRunning = 96;
  static constexpr uint64_t kMostRunningBytes = 56 * kMiB;

  explicit Fills(Site& site) : site_(site) {}
  ~Fills() { stop(); }
  Fills(const Fills&) = delete;
  Fills& operator=(const Fills&) = delete;

  // `done` may be called at once, or on any thread.
  void ensure(Want want, Done done);

  // Breaks off the fetches for `account` that nobody is waiting for.
  void preempt(const Account& account);

  // Abandons those who wait, and those who ask later.
  void stop();

  uint64_t window_bytes() const;
  bool has_queue() const;
  // When the tenant's quota next lets a fetch cross into this zone.
  Clock::time_point crossing_time(const std::string& tenant) const;

 private:
  struct Waiter {
    Want want;
    Done done;
    unsigned tries = 0;
  };
  struct Fill {
    Want want;
    Interval range;
    Route route;
    std::string lane;  // Its level and origin.
    std::vector<Waiter> waiters;
    Clock::time_point asked_at = Clock::now();
    Clock::time_point not_before;
    bool is_running = false;
    std::atomic<bool> is_preempted{false};
  };
  struct Turns {
    double served = 0;  // Bytes, over the tenant's share.
    Clock::time_point crossing_time;
  };
  using Queue = std::list<Fill>;

  void enter(Waiter waiter);
  void add(Waiter waiter, Slices missing, Route route);
  Queue::iterator choose(Clock::time_point& wake_at);
  void work();
  std::optional<Error> perform(Fill& fill, bool is_crowded);

  Site& site_;
  BufferPool buffers_{16 * kMiB};
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::stop_source stop_;
  Queue queue_;
  std::multimap<const void*, Queue::iterator> by_block_;
  std::map<std::string, Turns> turns_;
  double least_served_ = 0;
  std::map<std::string, unsigned> running_;  // By lane.
  unsigned running_fills_ = 0;
  uint64_t running_bytes_ = 0;
  FetchWindow window_;
  size_t idle_threads_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace headrace::node
