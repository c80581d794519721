#include "cache/eviction.h"

#include <algorithm>
#include <limits>

namespace headrace {
namespace {

constexpr float kUnforeseen = std::numeric_limits<float>::infinity();
constexpr uint64_t kClockSlackUs = 60'000'000;

// The lowest goes first. Pages that came together tie, and so leave a stretch of the disk free.
struct PageWorth {
  float urgency;
  uint32_t position;
  uint64_t time;

  bool operator<(const PageWorth& other) const {
    return std::tie(urgency, time, position) < std::tie(other.urgency, other.time, other.position);
  }
};

void find_next_uses(std::span<const PageRecord> records, const Forecasts& forecasts,
                    std::span<float> seconds) {
  for (size_t first = 0, end = 0; first < records.size(); first = end) {
    end = first + 1;
    while (end < records.size() && records[end].object == records[first].object &&
           records[end].page == records[end - 1].page + 1) {
      ++end;
    }
    forecasts.lower_to_next_use(records[first].object.name, records[first].page,
                                seconds.subspan(first, end - first));
  }
}

}  // namespace

std::vector<uint32_t> choose_victims(std::span<const PageRecord> records, size_t count,
                                     Eviction policy, const Forecasts& forecasts) {
  std::vector<float> seconds(records.size(), kUnforeseen);
  if (policy == Eviction::kPlanned) find_next_uses(records, forecasts, seconds);
  const uint64_t latest = wall_time_us() + kClockSlackUs;  // A later time is damage.
  std::vector<PageWorth> worths(records.size());
  for (uint32_t i = 0; i < records.size(); ++i) {
    const uint64_t time = policy == Eviction::kTtl ? records[i].stored_at : records[i].used_at;
    worths[i] = {-seconds[i], i, time > latest ? 0 : time};
    if (seconds[i] == kBeyondSight) worths[i].time = latest - time;
  }
  std::vector<uint32_t> victims(std::min(count, worths.size()));
  std::nth_element(worths.begin(), worths.begin() + std::ssize(victims), worths.end());
  for (size_t i = 0; i < victims.size(); ++i) victims[i] = worths[i].position;
  std::ranges::sort(victims);
  return victims;
}

}  // namespace headrace
