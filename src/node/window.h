// How many bytes a node fetches ahead of need at once: enough to fill the path, and too few to
// make others queue behind them.
//
// Stores answer at very uneven speeds, but a queue delays every answer. So it judges the quickest
// fetch of each round against the quickest ever of its kind, and goes by the worst path.
#pragma once

#include <map>
#include <string>

#include "base/integers.h"
#include "base/interrupt.h"

namespace headrace::node {

// Not thread-safe.
class FetchWindow {
 public:
  uint64_t bytes() const { return bytes_; }

  bool has_queue() const { return has_queue_; }

  // Of any fetch, whether ahead of need or not. See Timing.
  void note(const std::string& path, const std::string& kind, uint64_t bytes, Duration time);

 private:
  static constexpr uint64_t kLeastBytes = 2 * kMiB;
  static constexpr uint64_t kMostBytes = 48 * kMiB;

  uint64_t bytes_ = kLeastBytes;
  std::map<std::pair<std::string, std::string>, double> least_seconds_;  // By path and kind.
  bool has_queue_ = false;
  uint64_t round_bytes_ = 0;
  std::map<std::string, std::pair<unsigned, double>> round_;  // By path: fetches, least delay.
};

}  // namespace headrace::node
