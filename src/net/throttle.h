// How many requests a service is sent at once.
//
// Services answer the odd 503 at any load, and halving at each would starve a distant client. So
// answers are judged a round at a time, and the limit falls only if over a tenth were throttled.
#pragma once

#include "base/interrupt.h"

namespace headrace {

// Thread-safe.
class Throttle {
 public:
  explicit Throttle(unsigned most) : most_(most), limit_(most) {}

  // Waits for a turn. What it returns goes to `leave`.
  uint64_t enter();
  void leave(uint64_t turn, bool was_throttled);

  unsigned limit() const;
  // Whether the service has lately asked for less.
  bool is_holding_back() const { return limit() < most_; }

 private:
  void end_round();

  unsigned most_;
  mutable std::mutex mutex_;
  std::condition_variable room_;
  unsigned limit_;
  unsigned running_ = 0;
  uint64_t cuts_ = 0;
  // Of this round.
  unsigned peak_ = 0;
  unsigned answers_ = 0;
  unsigned throttled_ = 0;
};

}  // namespace headrace
