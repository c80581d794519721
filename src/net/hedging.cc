#include "net/hedging.h"

#include <algorithm>

namespace headrace {
namespace {

// Below this, the scheduler's own delays would be taken for the service's.
constexpr double kLeastSeconds = 0.1;
constexpr double kLeastSecondsAlone = 0.5;
constexpr double kFirstSeconds = 1;
constexpr double kFirstSecondsPerByte = 1e-6;
constexpr uint64_t kLeastTimedBytes = 128 * kKiB;

Duration from_seconds(double seconds) { return Duration(static_cast<int64_t>(seconds * 1e6)); }

}  // namespace

void Hedging::Recent::add(double value) {
  values_[count_++ % values_.size()] = value;
  if (count_ > 16 && count_ % 16 != 0) return;
  auto sorted = values_;
  const size_t size = std::min<uint64_t>(count_, values_.size());
  const size_t rank = (size - 1) * 9 / 10;
  std::nth_element(sorted.begin(), sorted.begin() + rank, sorted.begin() + size);
  high_ = sorted[rank];
}

HedgeOnly::When& HedgeOnly::current() {
  thread_local When when = kIfSlow;
  return when;
}

Hedging::Limits Hedging::limits_for(uint64_t bytes) const {
  if (HedgeOnly::current() == HedgeOnly::kNot) return {Duration::max(), Duration::max()};
  const std::lock_guard lock(mutex_);
  const double silence = first_byte_seconds_.is_empty()
                             ? kFirstSeconds
                             : std::max(kLeastSeconds, 2 * first_byte_seconds_.high());
  if (HedgeOnly::current() == HedgeOnly::kIfSilent)
    return {from_seconds(std::max(silence, kLeastSecondsAlone)), Duration::max()};
  const double pace =
      seconds_per_byte_.is_empty() ? kFirstSecondsPerByte : 3 * seconds_per_byte_.high();
  return {from_seconds(silence), from_seconds((2 * silence) + (pace * static_cast<double>(bytes)))};
}

void Hedging::record(Duration until_first_byte, Duration after_first_byte, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  first_byte_seconds_.add(seconds_of(until_first_byte));
  if (bytes >= kLeastTimedBytes) {
    seconds_per_byte_.add(seconds_of(after_first_byte) / static_cast<double>(bytes));
  }
  permits_ = std::min(permits_ + 0.1, kMostPermits);
}

bool Hedging::take_permit() {
  const std::lock_guard lock(mutex_);
  if (permits_ < 1) return false;
  --permits_;
  return true;
}

}  // namespace headrace
