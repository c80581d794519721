#include "store/set/member.h"

#include <set>

#include "base/error.h"
#include "base/process.h"
#include "base/settings.h"

namespace headrace {
namespace {

constexpr Duration kFirstAvoidance = std::chrono::seconds(1);
constexpr unsigned kMostDoublings = 5;

std::mutex zone_mutex;
std::string zone_given;

constexpr Duration kLongestDismissal = std::chrono::seconds(1);

// By their names. Threads may use it while the process exits, so it is never dropped.
struct Hung {
  static Hung& all() {
    static Hung& one = *new Hung;
    return one;
  }

  bool has(const std::string& name) {
    if (generation != fork_generation()) return false;
    const std::lock_guard lock(mutex);
    return names.contains(name);
  }

  void drop_later(std::unique_ptr<SetMember> member) {
    const std::lock_guard lock(mutex);
    generation = fork_generation();
    const auto entry = names.insert(member->name());
    // If no thread can be had, it leaks.
    std::thread([this, entry, hung = member.release()] {
      delete hung;
      const std::lock_guard later(mutex);
      names.erase(entry);
    }).detach();
  }

  std::atomic<uint64_t> generation{kNever};
  std::mutex mutex;
  std::multiset<std::string> names;
};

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
  if (folder_.store) return folder_;
  if (Hung::all().has(name()))
    throw Error(Code::kIo, "{}: has not answered an earlier request", name());
  return folder_ = settings_.open_folder();
}

void SetMember::post(Workers& workers, std::function<void()> task) {
  ++tasks_;
  workers.post(0, [this, task = std::move(task)] {
    task();
    --tasks_;
  });
}

void dismiss(std::vector<std::unique_ptr<SetMember>> members) noexcept {
  const Clock::time_point start = Clock::now();
  for (std::unique_ptr<SetMember>& member : members) {
    for (Duration pause(50); !member->is_idle() && since(start) < kLongestDismissal;
         pause += pause / 4)
      std::this_thread::sleep_for(pause);
    try {
      if (!member->is_idle()) Hung::all().drop_later(std::move(member));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): see there.
    }
  }
}

}  // namespace headrace
