// The cache's fill and traffic over time, in a bounded number of points. It has no clock.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/interrupt.h"

namespace headrace::web {

// Thread-safe.
class History {
 public:
  static constexpr std::array<Duration, 3> kSpans{std::chrono::minutes(10), std::chrono::hours(1),
                                                  std::chrono::days(1)};
  static constexpr size_t kMostPoints = 300;  // In each span.
  static constexpr size_t kMostZones = 32;    // Others count only in the whole.

  struct Traffic {
    uint64_t served_bytes = 0;
    uint64_t hit_bytes = 0;
    uint64_t origin_bytes = 0;
  };

  // Of a living node.
  struct Reading {
    std::string zone;
    uint64_t cached_bytes = 0;
    uint64_t capacity_bytes = 0;
    Traffic traffic;  // Since it started.
  };
  using Readings = std::map<std::string, Reading>;  // By node.

  struct Point {
    Clock::time_point end;
    Duration length{};  // Less than the time since the last point if there is a gap.
    uint64_t cached_bytes = 0;
    uint64_t capacity_bytes = 0;
    Traffic traffic;  // Within its length.
  };

  // A node's traffic counts from its first reading on. No readings make a gap.
  void add(Clock::time_point now, Readings readings);

  // Oldest first. An empty `zone` is the whole cluster, and `span` an index into kSpans.
  std::vector<Point> points(const std::string& zone, size_t span) const;

 private:
  using Series = std::array<std::deque<Point>, kSpans.size()>;

  void forget(Clock::time_point now);

  mutable std::mutex mutex_;
  Readings last_;
  Clock::time_point last_at_;
  std::map<std::string, Series> series_;
};

}  // namespace headrace::web
