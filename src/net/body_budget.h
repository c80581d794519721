// Bounds the memory of all the request bodies that a server holds.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "base/integers.h"

namespace headrace {

// Thread-safe. A body claims all that it may need before any is read, so two that are half read
// never wait for each other. Claims are granted in order, and one that is larger than the whole
// budget is granted when it is alone.
class BodyBudget {
 public:
  // Dropping it gives the bytes back, or leaves the queue.
  class Claim;

  explicit BodyBudget(uint64_t bytes) : most_bytes_(bytes) {}

 private:
  void grant();

  std::mutex mutex_;
  uint64_t most_bytes_;
  uint64_t held_bytes_ = 0;
  std::list<Claim*> waiting_;
};

class BodyBudget::Claim {
 public:
  // If it has to wait, `on_grant` is called later, on any thread and under the budget's lock.
  Claim(std::shared_ptr<BodyBudget> budget, uint64_t bytes, std::function<void()> on_grant);
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  bool is_granted() const;
  // Once it is granted.
  void shrink_to(uint64_t bytes);

 private:
  friend class BodyBudget;

  bool fits() const;

  std::shared_ptr<BodyBudget> budget_;
  uint64_t bytes_;
  std::function<void()> on_grant_;
  bool is_granted_ = false;
  std::list<Claim*>::iterator place_;
};

}  // namespace headrace
