// Collects garbage and tends pools in the background. Of all the processes that do so for a volume,
// one has its turn in each interval.
#pragma once

#include "volume/gc.h"
#include "volume/pools/tending.h"

namespace headrace::volume {

struct Schedule {
  Duration interval = std::chrono::hours(1);
  Duration first_look = std::chrono::seconds(3);
  Duration between_looks = std::chrono::minutes(5);
  GcOptions gc;
};

// Dropping it interrupts a collection. One that fails gives a warning.
class Upkeep {
 public:
  // For a volume that outlives it.
  explicit Upkeep(Volume& volume, Schedule schedule = {});
  // For all the volumes that a catalog has at each look. It keeps no connection in between.
  Upkeep(std::string catalog, Opener opener, Schedule schedule = {});

 private:
  Duration tick(const std::function<void()>& look);

  Schedule schedule_;
  bool has_started_ = false;
  Tending tending_;
  Ticker ticker_;
};

}  // namespace headrace::volume
