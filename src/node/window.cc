#include "node/window.h"

#include <algorithm>

namespace headrace::node {
namespace {

constexpr unsigned kFetchesInRound = 3;
constexpr size_t kMostKinds = 4096;
// A queue this short harms nobody.
constexpr double kHarmlessSeconds = 0.02;
// A path may become slower for good.
constexpr double kDrift = 1.001;

}  // namespace

void FetchWindow::note(const std::string& path, const std::string& kind, uint64_t bytes,
                       Duration time) {
  if (least_seconds_.size() > kMostKinds) least_seconds_.clear();
  const double seconds = seconds_of(time);
  double& least = least_seconds_.try_emplace({path, kind}, seconds).first->second;
  least = std::min(least * kDrift, seconds);
  const double delay = seconds / (least + kHarmlessSeconds);
  auto& [fetches, least_delay] = round_.try_emplace(path, 0, delay).first->second;
  least_delay = std::min(least_delay, delay);
  round_bytes_ += bytes;
  if (++fetches < kFetchesInRound || round_bytes_ < bytes_) return;
  double worst = 0;
  for (const auto& entry : round_) worst = std::max(worst, entry.second.second);
  has_queue_ = worst > 1.6;
  if (has_queue_) bytes_ = std::max(bytes_ / 4 * 3, kLeastBytes);
  if (worst < 1.25) bytes_ = std::min(bytes_ / 2 * 3, kMostBytes);
  round_.clear();
  round_bytes_ = 0;
}

}  // namespace headrace::node
