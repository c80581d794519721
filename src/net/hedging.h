// When a read is slow enough to be sent again, judged by the service's recent answers.
#pragma once

#include <array>
#include <utility>

#include "base/integers.h"
#include "base/interrupt.h"

namespace headrace {

// While it lives, this thread's reads are hedged less. A read that is slow because its path is full
// is only made slower by a second.
class HedgeOnly {
 public:
  enum When : std::uint8_t { kIfSlow, kIfSilent, kNot };

  explicit HedgeOnly(When when) : outer_(std::exchange(current(), when)) {}
  ~HedgeOnly() { current() = outer_; }
  HedgeOnly(const HedgeOnly&) = delete;
  HedgeOnly& operator=(const HedgeOnly&) = delete;

 private:
  friend class Hedging;
  static When& current();

  When outer_;
};

// Thread-safe.
class Hedging {
 public:
  // A read is slow once it passes either.
  struct Limits {
    Duration silence;
    Duration total;
  };

  Limits limits_for(uint64_t bytes) const;

  void record(Duration until_first_byte, Duration after_first_byte, uint64_t bytes);

  // Whether a hedge may be sent. In the long run one request in ten may, so that a service that is
  // slow for everyone is not sent twice the load.
  bool take_permit();

 private:
  static constexpr double kMostPermits = 16;

  // The 90th percentile of the last values.
  class Recent {
   public:
    void add(double value);
    bool is_empty() const { return count_ == 0; }
    double high() const { return high_; }

   private:
    std::array<double, 128> values_{};
    uint64_t count_ = 0;
    double high_ = 0;
  };

  mutable std::mutex mutex_;
  Recent first_byte_seconds_;
  Recent seconds_per_byte_;
  double permits_ = kMostPermits;
};

}  // namespace headrace
