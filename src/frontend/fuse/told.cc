#include "frontend/fuse/told.h"

#include "base/random.h"

namespace headrace::fuse {
namespace {

constexpr size_t kSlots = 1 << 19;

uint64_t names_of(const volume::Inode& inode) {
  return derive(mix(inode.parent, inode.links), inode.name) | 1U;
}

uint64_t access_of(const volume::Inode& inode) {
  return mix(mix(inode.mode, inode.uid), inode.gid) | 1U;
}

}  // namespace

Told::Told(Duration ttl) : ttl_(ttl), slots_(kSlots) {}

// Neighbouring ids, as of the files of one dataset, do not push each other out.
Told::Slot& Told::slot_of(volume::Id id) {
  Slot& slot = slots_[(id + mix(0, id / kSlots)) % kSlots];
  if (slot.id != id) slot = {.id = id};
  return slot;
}

void Told::note(const volume::Inode& inode, bool is_by_name) {
  if (!inode.is_file()) return;
  const std::lock_guard lock(mutex_);
  Slot& slot = slot_of(inode.id);
  if (is_by_name) {
    // Finding it under its new name does not make the kernel forget the old.
    if (slot.names != 0 && slot.names != names_of(inode)) slot.old_name_until = Clock::now() + ttl_;
    slot.names = names_of(inode);
  }
  slot.size = inode.size;
  slot.changed_ns = inode.changed_ns;
  slot.access = access_of(inode);
}

void Told::note_write(volume::Id id, uint64_t end) {
  const std::lock_guard lock(mutex_);
  Slot& slot = slot_of(id);
  slot.size = std::max(slot.size, end);
  slot.pages = slot.coming_pages = 0;
}

bool Told::needs_lookup(const volume::Inode& now) {
  const std::lock_guard lock(mutex_);
  const Slot& slot = slot_of(now.id);
  return now.links == 0 || slot.names != names_of(now) || Clock::now() < slot.old_name_until ||
         slot.size != now.size || slot.access != access_of(now);
}

bool Told::has_old_attributes(const volume::Inode& now) {
  const std::lock_guard lock(mutex_);
  return slot_of(now.id).changed_ns != now.changed_ns;
}

// The time tells pending writes, which may yet be dropped, from the version without them.
uint64_t Told::renew_pages(const volume::Inode& now) {
  const uint64_t pages = mix(mix(now.version, now.modified.seconds), now.modified.nanoseconds) | 1U;
  const std::lock_guard lock(mutex_);
  Slot& slot = slot_of(now.id);
  if (slot.pages == pages) return 0;
  slot.pages = 0;
  return slot.coming_pages = pages;
}

void Told::confirm_pages(volume::Id id, uint64_t renewal) {
  if (renewal == 0) return;
  const std::lock_guard lock(mutex_);
  if (Slot& slot = slot_of(id); slot.coming_pages == renewal) slot.pages = renewal;
}

}  // namespace headrace::fuse
