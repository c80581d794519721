#include "frontend/fuse/told.h"

#include "base/random.h"

namespace headrace::fuse {
namespace {

constexpr size_t kSlots = 1 << 19;
constexpr size_t kMostRefused = 1024;
// A second try comes at once, unless the database is slow.
constexpr Duration kRetryTime = std::chrono::seconds(10);

uint64_t names_of(const volume::Inode& inode) {
  return derive(mix(inode.parent, inode.links), inode.name);
}

}  // namespace

Told::Told() : slots_(kSlots) {}

// Neighbouring ids, as of the files of one dataset, do not push each other out.
Told::Slot& Told::slot_of(volume::Id id) {
  Slot& slot = slots_[(id + mix(0, id / kSlots)) % kSlots];
  if (slot.id != id) slot = {.id = id, .size = kNever};
  return slot;
}

void Told::note(const volume::Inode& inode, bool is_by_name) {
  if (!inode.is_file()) return;
  const std::lock_guard lock(mutex_);
  Slot& slot = slot_of(inode.id);
  if (is_by_name) slot.names = names_of(inode);
  slot.size = inode.size;
  slot.changed_ns = inode.changed_ns;
}

void Told::note_write(volume::Id id, uint64_t end) {
  const std::lock_guard lock(mutex_);
  Slot& slot = slot_of(id);
  slot.size = std::max(slot.size, end);
  slot.pages = 0;
}

bool Told::needs_lookup(const volume::Inode& now) {
  const std::lock_guard lock(mutex_);
  const Slot& slot = slot_of(now.id);
  return now.links == 0 || slot.names != names_of(now) || slot.size != now.size;
}

bool Told::has_old_attributes(const volume::Inode& now) {
  const std::lock_guard lock(mutex_);
  return slot_of(now.id).changed_ns != now.changed_ns;
}

bool Told::has_pages(const volume::Inode& now) {
  const std::lock_guard lock(mutex_);
  return slot_of(now.id).pages == now.version;
}

void Told::note_pages(const volume::Inode& now) {
  const std::lock_guard lock(mutex_);
  slot_of(now.id).pages = now.version;
}

void Told::forget_pages(volume::Id id) { note_write(id, 0); }

bool Told::may_refuse(pid_t thread, bool wants_to) {
  const std::lock_guard lock(mutex_);
  const auto before = refused_.extract(thread);
  if (!wants_to || (before && since(before.mapped()) < kRetryTime)) return false;
  if (refused_.size() >= kMostRefused)
    std::erase_if(refused_, [](const auto& one) { return since(one.second) > kRetryTime; });
  refused_[thread] = Clock::now();
  return true;
}

}  // namespace headrace::fuse
