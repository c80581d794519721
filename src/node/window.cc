#include "node/window.h"

#include <algorithm>

namespace headrace::node {
namespace {

constexpr unsigned kFetchesInRound = 4;
constexpr size_t kMostSources = 4096;
// A queue this short harms nobody.
constexpr double kHarmlessSeconds = 0.02;
// A path may become slower for good.
constexpr double kDrift = 1.001;

}  // namespace

void FetchWindow::note(const std::string& source, uint64_t bytes, Duration time) {
  if (least_seconds_.size() > kMostSources) least_seconds_.clear();
  const double seconds = seconds_of(time);
  double& least =
      least_seconds_.try_emplace({source, std::bit_width(bytes)}, seconds).first->second;
  least = std::min(least * kDrift, seconds);
  const double delay = seconds / (least + kHarmlessSeconds);
  round_delay_ = round_fetches_++ == 0 ? delay : std::min(round_delay_, delay);
  round_bytes_ += bytes;
  if (round_fetches_ < kFetchesInRound || round_bytes_ < bytes_) return;
  if (round_delay_ > 2) bytes_ = std::max(bytes_ / 4 * 3, kLeastBytes);
  if (round_delay_ < 1.5) bytes_ = std::min(bytes_ / 2 * 3, kMostBytes);
  round_fetches_ = 0;
  round_bytes_ = 0;
}

}  // namespace headrace::node
