#include "frontend/fuse/passthrough/passthrough.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <filesystem>

#include "base/settings.h"

namespace headrace::fuse {
namespace {

// A container's files are usually on an overlay. The greater depth forbids one on top of the mount.
uint32_t depth_for(std::filesystem::path folder) {
  struct statfs status = {};
  while (::statfs(folder.c_str(), &status) != 0 && folder.has_relative_path())
    folder = folder.parent_path();
  return status.f_type == OVERLAYFS_SUPER_MAGIC ? 2 : 1;
}

}  // namespace

std::unique_ptr<Passthrough> Passthrough::start(volume::Volume& volume, fuse_session* session,
                                                const std::string& folder, uint64_t most_bytes) {
  std::string why = "the kernel does not offer it; it takes Linux 6.9 with CONFIG_FUSE_PASSTHROUGH";
  if (start_with_passthrough(session, depth_for(folder))) {
    try {
      return std::make_unique<Passthrough>(volume, session, folder, most_bytes);
    } catch (const Error& error) {
      why = error.errno_value() == EPERM ? "it takes CAP_SYS_ADMIN" : error.what();
    }
  }
  warn("the mount goes without passthrough: " + why);
  return nullptr;
}

fuse_ino_t Passthrough::current_node(volume::Id id) const {
  const auto found = moved_.find(id);
  return found == moved_.end() ? id : found->second;
}

fuse_ino_t Passthrough::node_of(volume::Id id) {
  const std::lock_guard lock(mutex_);
  return current_node(id);
}

fuse_ino_t Passthrough::renew_node(const volume::Inode& now) {
  const std::lock_guard lock(mutex_);
  fuse_ino_t node = current_node(now.id);
  // If every one of its nodes is held so, opens fail until one is closed.
  for (fuse_ino_t left = kNever / kNodeStep; left > 0; --left) {
    const auto found = opened_.find(node);
    if (found == opened_.end() || !found->second.is_behind(now)) break;
    moved_[now.id] = node += kNodeStep;
  }
  return node;
}

bool Passthrough::has_moved(volume::Id id) {
  const std::lock_guard lock(mutex_);
  return moved_.contains(id);
}

std::optional<volume::Inode> Passthrough::outdated(fuse_ino_t node, const volume::Inode& now) {
  const std::lock_guard lock(mutex_);
  const auto found = opened_.find(node);
  if (found == opened_.end() || !found->second.is_behind(now)) return std::nullopt;
  volume::Inode then = now;
  const volume::Inode& copied = found->second.copy->inode;
  then.size = copied.size;
  then.stored_bytes = copied.stored_bytes;
  then.modified = copied.modified;
  return then;
}

bool Passthrough::will_use_copy(const volume::Inode& now) {
  const bool has_copy = now.is_file() && copies_.find(now) != nullptr;
  const std::lock_guard lock(mutex_);
  const auto found = opened_.find(current_node(now.id));
  return has_copy && (found == opened_.end() || found->second.copy != nullptr);
}

std::shared_ptr<const Copy> Passthrough::open(fuse_ino_t node, const volume::Inode& now) {
  const std::shared_ptr<const Copy> ready = copies_.find(now);
  const std::lock_guard lock(mutex_);
  Opened& opened = opened_[node];
  if (opened.is_behind(now)) throw volume::Refusal(ESTALE, now.name);
  if (opened.handles++ == 0) opened.copy = ready;
  return opened.copy;
}

void Passthrough::release(fuse_ino_t node) {
  decltype(opened_)::node_type closed;  // Freeing a large file is slow, so it goes after the lock.
  const std::lock_guard lock(mutex_);
  if (--opened_.at(node).handles == 0) closed = opened_.extract(node);
}

}  // namespace headrace::fuse
