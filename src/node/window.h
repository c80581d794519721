// How many bytes a node fetches ahead of need at once: enough to fill the path, and too few to
// make others queue behind them.
//
// Stores answer at very uneven speeds, but a queue delays every answer. So it judges the quickest
// fetch of each round against the quickest ever from that source, and goes by the worst path.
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

  // Of any fetch, whether ahead of need or not. Sources that share a queue have one `path`.
  void note(const std::string& path, const std::string& source, uint64_t bytes, Duration time);

 private:
  static constexpr uint64_t kLeastBytes = 2 * kMiB;
  static constexpr uint64_t kMostBytes = 48 * kMiB;

  uint64_t bytes_ = kLeastBytes;
  std::map<std::pair<std::string, int>, double> least_seconds_;  // By source and size.
  uint64_t round_bytes_ = 0;
  std::map<std::string, std::pair<unsigned, double>> round_;  // By path: fetches, least delay.
};

}  // namespace headrace::node
