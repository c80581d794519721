#include "net/throttle.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr unsigned kRoundAnswers = 40;
constexpr unsigned kTolerated = kRoundAnswers / 10;

}  // namespace

uint64_t Throttle::enter() {
  std::unique_lock lock(mutex_);
  wait_interruptibly(room_, lock, [this] { return running_ < limit_; });
  peak_ = std::max(peak_, ++running_);
  return cuts_;
}

void Throttle::leave(uint64_t turn, bool was_throttled) {
  const std::lock_guard lock(mutex_);
  --running_;
  if (turn == cuts_) {  // A request sent before the last cut says nothing of the limit since.
    throttled_ += was_throttled ? 1 : 0;
    if (++answers_ == kRoundAnswers || throttled_ > kTolerated) end_round();
  }
  room_.notify_one();
}

void Throttle::end_round() {
  if (throttled_ > kTolerated) {
    limit_ = std::max(1U, std::min(limit_, peak_) * 2 / 3);
    ++cuts_;
  } else if (limit_ < most_) {
    limit_ = std::min(most_, limit_ + 1 + (limit_ / 8));
    room_.notify_all();
  }
  peak_ = running_;
  answers_ = throttled_ = 0;
}

unsigned Throttle::limit() const {
  const std::lock_guard lock(mutex_);
  return limit_;
}

}  // namespace headrace
