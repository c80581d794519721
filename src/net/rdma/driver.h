// An endpoint, and the one thread that calls it. A provider can hang for good when a peer dies at
// the wrong moment, so no other thread ever does.
#pragma once

#include <future>
#include <list>
#include <thread>

#include "net/rdma/endpoint.h"

namespace headrace::rdma {

// The longest that anything waits for a driver or a peer.
inline constexpr Duration kPatience = std::chrono::seconds(5);

// Thread-safe. It is never destroyed, since its thread may not return.
class Driver {
 public:
  // Called after each round of progress, until it returns true. It may replace the endpoint with
  // null, and opens one if it finds none. It must not throw.
  using Task = std::function<bool(std::unique_ptr<Endpoint>&)>;

  explicit Driver(std::string setting);
  ~Driver() = delete;

  const std::string& setting() const { return setting_; }

  // The endpoint is polled for as long as there are tasks.
  void post(Task task);
  // For a task that waits for another thread.
  void wake() const;

  // Closes the endpoint, as the process ends. It waits for only a moment.
  void stop();

 private:
  void run();
  void rest(Endpoint* endpoint, Duration idle) const;

  std::string setting_;
  int waker_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Task> posted_;
  bool is_stopping_ = false;
  bool has_stopped_ = false;
};

// What a task has promised. Throws kIo if that takes over twice kPatience.
template <typename T>
T await(std::future<T> future) {
  const TimeLimit limit(2 * kPatience, "libfabric");
  while (future.wait_for(kInterruptInterval) != std::future_status::ready) check_interrupt();
  return future.get();
}

}  // namespace headrace::rdma
