// The health of all volumes' pools. Finding it reads every object's row, so that is done on a
// thread of its own, only while somebody looks, and for a small share of the time.
#pragma once

#include "base/json.h"
#include "base/ticker.h"
#include "store/place.h"

namespace headrace::web {

// Thread-safe.
class PoolWatch {
 public:
  PoolWatch(std::string catalog, Opener opener);

  // The last finding, or null before the first. It starts another if one is due, and does not wait.
  Json look();

 private:
  Duration tick();
  bool is_watched();

  std::string catalog_;
  Opener opener_;
  Clock::time_point due_;  // The thread's own.

  std::mutex mutex_;
  std::optional<Clock::time_point> looked_at_;
  std::shared_ptr<const Json> finding_;
  Clock::time_point found_at_;
  Ticker ticker_;
};

}  // namespace headrace::web
