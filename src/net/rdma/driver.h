// An endpoint, and the one thread that calls it. A provider can hang for good when a peer dies at
// the wrong moment, so no other thread ever does.
#pragma once

#include <future>
#include <list>
#include <thread>

#include "net/rdma/endpoint.h"

namespace headrace::rdma {

// Thread-safe. It is never destroyed, since its thread may not return.
class Driver {
 public:
  // Called after each round of progress, until it returns true. It may replace the endpoint with
  // null, and opens one if it finds none. It must not throw.
  using Task = std::function<bool(std::unique_ptr<Endpoint>&)>;

  Driver(std::string setting, Duration patience);
  ~Driver() = delete;

  const std::string& setting() const { return setting_; }
  Duration patience() const { return patience_; }
  // Whether the provider has kept the thread for longer than that. The first to find so warns.
  bool hangs();

  // The endpoint is polled for as long as there are tasks.
  void post(Task task);
  // For a task that waits for another thread.
  void wake() const;

  // What a task has promised. Throws kIo if that takes far too long.
  template <typename T>
  T await(std::future<T> future) const {
    const TimeLimit limit(2 * patience_, "libfabric");
    while (future.wait_for(kInterruptInterval) != std::future_status::ready) check_interrupt();
    return future.get();
  }

  // Closes the endpoint, as the process ends. It waits for only a moment.
  void stop();

 private:
  void run();
  void rest(Endpoint* endpoint, Duration idle) const;

  std::string setting_;
  Duration patience_;
  int waker_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Task> posted_;
  std::optional<Clock::time_point> round_began_at_;
  bool has_warned_ = false;
  bool is_stopping_ = false;
  bool has_stopped_ = false;
};

}  // namespace headrace::rdma
