// The simulation's clock, in seconds.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "base/interrupt.h"
#include "base/random.h"

namespace headrace::simulation {

using Action = std::function<void()>;

class Events {
 public:
  explicit Events(uint64_t seed) : seed_(seed) {}

  double now() const { return now_; }
  Clock::time_point time_point() const {
    return Clock::time_point(std::chrono::hours(1)) + Duration(static_cast<int64_t>(1e6 * now_));
  }
  uint64_t count() const { return count_; }

  uint64_t draw() { return mix(seed_, draws_++); }
  double uniform() { return static_cast<double>(draw() >> 11U) * 0x1p-53; }

  // Those of one moment happen in the order that they were set.
  void at(double time, Action action) {
    if (free_.empty()) {
      free_.push_back(actions_.size());
      actions_.emplace_back();
    }
    actions_[free_.back()] = std::move(action);
    queue_.push_back({std::max(time, now_), count_++, free_.back()});
    free_.pop_back();
    std::ranges::push_heap(queue_, std::greater());
  }
  void after(double seconds, Action action) { at(now_ + seconds, std::move(action)); }

  // False if nothing is left to happen.
  bool step() {
    if (queue_.empty()) return false;
    std::ranges::pop_heap(queue_, std::greater());
    const Event event = queue_.back();
    queue_.pop_back();
    now_ = event.time;
    const Action action = std::exchange(actions_[event.slot], {});
    free_.push_back(event.slot);
    action();
    return true;
  }

 private:
  struct Event {
    double time = 0;
    uint64_t number = 0;
    size_t slot = 0;

    auto operator<=>(const Event&) const = default;
  };

  uint64_t seed_;
  uint64_t draws_ = 0;
  double now_ = 0;
  uint64_t count_ = 0;
  std::vector<Event> queue_;
  std::vector<Action> actions_;
  std::vector<size_t> free_;
};

}  // namespace headrace::simulation
