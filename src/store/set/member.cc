#include "store/set/member.h"

#include "base/settings.h"

namespace headrace {
namespace {

constexpr Duration kFirstAvoidance = std::chrono::seconds(1);
constexpr unsigned kMostDoublings = 5;

std::mutex zone_mutex;
std::string zone_given;

// A round trip is taken to cost as much as a megabyte.
double effort_of(uint64_t bytes) { return 1 + (static_cast<double>(bytes) / kMiB); }

}  // namespace

void set_own_zone(std::string zone) {
  const std::lock_guard lock(zone_mutex);
  zone_given = std::move(zone);
}

std::string own_zone() {
  const std::lock_guard lock(zone_mutex);
  return zone_given.empty() ? environment("HEADRACE_ZONE").value_or("default") : zone_given;
}

bool Standing::is_avoided() const { return stuck_ > 0 || Clock::now() < avoided_until_.load(); }

Duration Standing::usual_time(uint64_t bytes) const {
  return Duration(static_cast<int64_t>(usual_us_ * effort_of(bytes)));
}

void Standing::note_time(Duration taken, uint64_t bytes) {
  const double sample = static_cast<double>(taken.count() + 1) / effort_of(bytes);
  const double before = usual_us_;
  usual_us_ = before == 0 ? sample : before + ((sample - before) / 8);
}

void Standing::note_failure() {
  // Those that were under way together are one.
  if (Clock::now() < avoided_until_.load()) return;
  avoided_until_ = Clock::now() + kFirstAvoidance * (1U << std::min(failures_++, kMostDoublings));
}

std::shared_ptr<void> Standing::note_stuck() {
  ++stuck_;
  return {this, [](Standing* self) { --self->stuck_; }};
}

const Place& SetMember::folder() const {
  const std::lock_guard lock(opening_);
  if (!folder_.store) folder_ = settings_.open_folder();
  return folder_;
}

}  // namespace headrace
