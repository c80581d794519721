#include "copy/leftovers.h"

#include "base/settings.h"
#include "copy/routes.h"

namespace headrace {
namespace {

// Another host's upload that has been idle for so long is taken for dead.
constexpr Duration kAbandonedAfter = std::chrono::hours(6);
constexpr size_t kMostRemembered = 10'000;

void try_clearing(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& problem) {
    if (problem.code() == Code::kCancelled) throw;
    warn(fmt::format("unfinished uploads may be left: {}", problem.what()));
  }
}

}  // namespace

void Leftovers::survey() {
  try_clearing([this] {
    for (std::string& key : root_.store->unfinished(root_.key)) unfinished_.insert(std::move(key));
  });
}

void Leftovers::before_writing(const Place& file) {
  if (has_flat_keys(file)) {
    if (unfinished_.contains(file.key)) clear_leftovers_at(file, kAbandonedAfter);
    return;
  }
  const Place folder = file.parent();
  if (!is_first_visit(folder)) return;
  try_clearing([&] {
    if (folder.stat()) folder.store->clear_abandoned_at(folder.key, kAbandonedAfter);
  });
}

bool Leftovers::is_first_visit(const Place& folder) {
  const std::lock_guard lock(mutex_);
  if (visited_.size() == kMostRemembered) visited_.clear();
  return visited_.insert(folder.key).second;
}

void clear_leftovers(const Place& place, Duration idle) {
  try_clearing([&] { place.store->clear_abandoned(place.key, idle); });
}

void clear_leftovers_at(const Place& place, Duration idle) {
  try_clearing([&] { place.store->clear_abandoned_at(place.key, idle); });
}

}  // namespace headrace
