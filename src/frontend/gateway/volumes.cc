#include "frontend/gateway/volumes.h"

#include "base/text.h"

namespace headrace::gateway {
namespace {

constexpr Duration kLongestIdle = std::chrono::seconds(10);
constexpr Duration kLongestClosing = std::chrono::seconds(1);
constexpr Duration kLease = std::chrono::seconds(15);
// Half the usual size, so that more uploads at once keep theirs whole.
constexpr uint64_t kObjectBytes = 8 * kMiB;
constexpr uint64_t kObjects = 9;

bool is_unused(const Open& volume) { return volume.use_count() == 1 && !volume->files().has_any(); }

}  // namespace

NoSuchVolume::NoSuchVolume(std::string_view name)
    : Error(Code::kNotFound, "there is no volume {}", quote(name)) {}

Volumes::Volumes(const std::string& catalog, Opener pools)
    : catalog_(catalog),
      pools_(std::move(pools)),
      options_{.session = {.durability = db::Durability::kDurable, .lease = kLease},
               .room = std::make_shared<volume::Room>(kObjectBytes, kObjects)},
      sweeper_([this] { return sweep(); }) {}

Open Volumes::get(const std::string& name) {
  std::unique_lock lock(mutex_);
  auto found = open_.find(name);
  if (found == open_.end()) {
    lock.unlock();
    Open volume;
    try {
      volume = std::make_shared<volume::Volume>(catalog_, name, pools_, options_);
    } catch (const Error& error) {
      if (error.code() != Code::kNotFound && error.code() != Code::kUsage) throw;
    }
    if (!volume) throw NoSuchVolume(name);
    lock.lock();
    found = open_.try_emplace(name, Slot{volume}).first;
    if (found->second.volume != volume) retired_.push_back(std::move(volume));
  }
  found->second.used_at = Clock::now();
  return found->second.volume;
}

bool Volumes::retire_if_removed(const Open& volume) {
  const std::optional<volume::Description> now = catalog_.find(volume->name());
  if (now && now->id == volume->description().id && now->is_ready) return false;
  const std::lock_guard lock(mutex_);
  if (const auto found = open_.find(volume->name());
      found != open_.end() && found->second.volume == volume) {
    retired_.push_back(volume);
    open_.erase(found);
  }
  return true;
}

// NOLINTNEXTLINE(misc-no-recursion): each call is for a later volume of that name.
void Volumes::use(const std::string& name, const std::function<void(const Open&)>& work) {
  const Open volume = get(name);
  try {
    work(volume);
    return;
  } catch (const volume::Refusal&) {
    throw;
  } catch (const Error& error) {
    // Its tables have gone, or the mark of its pool.
    const bool is_suspect =
        error.code() == Code::kDenied || (error.code() == Code::kIo && !volume::may_pass(error));
    if (!is_suspect || !retire_if_removed(volume)) throw;
  }
  use(name, work);
}

bool Volumes::is_at_hand(std::string_view name) {
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(name);
  return found != open_.end() && found->second.volume->tables().database().is_sqlite();
}

bool Volumes::close(const std::string& name) {
  for (const Clock::time_point start = Clock::now(); since(start) < kLongestClosing;
       sleep_interruptibly(std::chrono::milliseconds(2))) {
    Open closing;  // After the lock is given up.
    const std::lock_guard lock(mutex_);
    const auto found = open_.find(name);
    if (found == open_.end()) return true;
    if (!is_unused(found->second.volume)) continue;
    closing = std::move(found->second.volume);
    open_.erase(found);
    return true;
  }
  return false;
}

Duration Volumes::sweep() {
  std::vector<Open> closing;
  const std::lock_guard lock(mutex_);
  for (auto& [name, slot] : open_) {
    if (since(slot.used_at) > kLongestIdle && is_unused(slot.volume))
      closing.push_back(std::move(slot.volume));
  }
  std::erase_if(open_, [](const auto& entry) { return !entry.second.volume; });
  for (Open& volume : retired_) {
    if (is_unused(volume)) closing.push_back(std::move(volume));
  }
  std::erase(retired_, nullptr);
  return std::chrono::seconds(1);
}

}  // namespace headrace::gateway
