#include "node/outlook.h"

#include <algorithm>
#include <cmath>

#include "cache/forecast.h"

namespace headrace::node {
namespace {

// One rank reports for all, and the others may be this far behind it.
constexpr double kLagSeconds = 2;

double steps_per_second(RunPace pace) {
  return pace.steps_per_second > 0 ? pace.steps_per_second : 1;
}

}  // namespace

void Outlook::set_uses(const void* run, std::vector<Use> uses) {
  std::ranges::sort(uses);
  const std::lock_guard lock(mutex_);
  runs_[run].uses = std::move(uses);
}

void Outlook::set_pace(const void* run, RunPace pace) {
  const std::lock_guard lock(mutex_);
  runs_[run].pace = pace;
}

void Outlook::remove(const void* run) {
  const std::lock_guard lock(mutex_);
  runs_.erase(run);
}

float Outlook::seconds_until(uint64_t step, RunPace pace) {
  return static_cast<float>(static_cast<double>(step - std::min(step, pace.step)) /
                            steps_per_second(pace));
}

float Outlook::seconds_until(uint64_t name, uint64_t index) const {
  float seconds = INFINITY;
  const std::lock_guard lock(mutex_);
  for (const auto& [key, run] : runs_) {
    const auto lag = static_cast<uint64_t>(kLagSeconds * steps_per_second(run.pace));
    const auto use = std::ranges::lower_bound(
        run.uses, Use{name, index, run.pace.step - std::min(run.pace.step, lag)});
    const bool has_object = use != run.uses.end() && use->name == name;
    if (has_object && use->index == index) {
      seconds = std::min(seconds, seconds_until(use->step, run.pace));
    } else if (has_object || (use != run.uses.begin() && std::prev(use)->name == name)) {
      seconds = std::min(seconds, kBeyondSight);
    }
  }
  return seconds;
}

}  // namespace headrace::node
