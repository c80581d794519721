#include "frontend/fuse/passthrough/copies.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "store/local_file.h"
#include "volume/snapshot.h"

namespace headrace::fuse {
namespace {

// A smaller file is one request anyway.
constexpr uint64_t kLeastBytes = kMiB;
constexpr uint64_t kStepBytes = kMiB;
constexpr size_t kMostComing = 4096;
constexpr Duration kRestAfterFailure = std::chrono::minutes(1);

Descriptor nameless_file(const std::string& folder) {
  return {folder, O_TMPFILE | O_RDWR | O_EXCL, "make a file in"};
}

// As the host cache does, it leaves some of the disk for everything else.
uint64_t free_bytes(const std::string& folder) {
  struct statvfs disk = {};
  if (::statvfs(folder.c_str(), &disk) != 0) throw system_error(errno, "look at", folder);
  const uint64_t free = uint64_t{disk.f_bavail} * disk.f_frsize;
  return free - std::min({free, uint64_t{disk.f_blocks} * disk.f_frsize / 20, 4 * kGiB});
}

void fill(const Descriptor& copy, const Reader& file, const std::string& folder) {
  const uint64_t size = file.info().size;
  if (::fallocate(copy.get(), 0, 0, static_cast<off_t>(size)) != 0 && errno != EOPNOTSUPP)
    throw system_error(errno, "write in", folder);
  std::vector<char> bytes(kStepBytes);
  for (uint64_t at = 0; at < size;) {
    check_interrupt();
    const uint64_t count = std::min(kStepBytes, size - at);
    file.read(at, {bytes.data(), count});
    const ssize_t written = ::pwrite(copy.get(), bytes.data(), count, static_cast<off_t>(at));
    if (written < 0) throw system_error(errno, "write in", folder);
    at += static_cast<uint64_t>(written);
  }
  // A page whose write has failed would later be read from the disk as something else.
  if (::fdatasync(copy.get()) != 0) throw system_error(errno, "write in", folder);
}

}  // namespace

Copies::Copies(volume::Volume& volume, fuse_session* session, std::string folder,
               uint64_t most_bytes)
    : volume_(volume), session_(session), folder_(std::move(folder)), most_bytes_(most_bytes) {
  make_folders(folder_);
  const Backing trial(session_, nameless_file(folder_).get());
}

std::shared_ptr<const Copy> Copies::find(const volume::Inode& file) {
  std::shared_ptr<const Copy> outdated;  // Freeing a large file is slow, so it goes after the lock.
  const std::lock_guard lock(mutex_);
  if (const auto found = by_id_.find(file.id); found != by_id_.end()) {
    if ((*found->second)->inode.version == file.version) {
      kept_.splice(kept_.end(), kept_, found->second);
      return kept_.back();
    }
    outdated = *found->second;
    drop(found->second);
  }
  if (file.size < kLeastBytes || file.size > most_bytes_) return nullptr;
  std::erase_if(failed_at_, [](const auto& one) { return since(one.second) > kRestAfterFailure; });
  if (coming_.size() + failed_at_.size() >= kMostComing || failed_at_.contains(file.id) ||
      !coming_.insert(file.id).second) {
    return nullptr;
  }
  makers_.post(0, [this, id = file.id, name = file.name] {
    bool has_failed = false;
    try {
      make(id);
    } catch (const std::exception& failure) {
      const auto* error = dynamic_cast<const Error*>(&failure);
      has_failed = error == nullptr || error->code() != Code::kCancelled;
      if (has_failed) warn(fmt::format("cannot copy {}: {}", quote(name), failure.what()));
    }
    const std::lock_guard done(mutex_);
    coming_.erase(id);
    if (has_failed) failed_at_[id] = Clock::now();
  });
  return nullptr;
}

void Copies::drop(Kept::iterator copy) {
  by_id_.erase((*copy)->inode.id);
  kept_.erase(copy);
}

std::shared_ptr<void> Copies::take_room(uint64_t bytes) {
  const uint64_t free = free_bytes(folder_);
  std::vector<std::shared_ptr<const Copy>> dropped;
  const std::lock_guard lock(mutex_);
  const uint64_t used = used_bytes_;
  const uint64_t room = std::min(free, most_bytes_ - std::min(most_bytes_, used));
  uint64_t freed = 0;
  std::vector<Kept::iterator> idle;
  for (auto copy = kept_.begin(); copy != kept_.end() && room + freed < bytes; ++copy) {
    if (copy->use_count() > 1) continue;
    idle.push_back(copy);
    freed += (*copy)->inode.size;
  }
  if (room + freed < bytes) return nullptr;
  for (const Kept::iterator copy : idle) {
    dropped.push_back(*copy);
    drop(copy);
  }
  used_bytes_ += bytes;
  return {this, [bytes](Copies* self) { self->used_bytes_ -= bytes; }};
}

void Copies::make(volume::Id id) {
  volume::Contents contents =
      volume_.tables().get([id](volume::Scope& scope) { return volume::read_contents(scope, id); });
  const volume::Inode file = contents.inode;
  std::shared_ptr<void> room = take_room(file.size);
  if (!room) return;
  const Descriptor bytes = nameless_file(folder_);
  const auto direct = volume::make_snapshot(volume_.pool(), std::move(contents), file.name);
  fill(bytes, *volume_.options().front(file, direct), folder_);
  auto copy = std::make_shared<const Copy>(session_, bytes.get(), file, std::move(room));
  const std::lock_guard lock(mutex_);
  by_id_[id] = kept_.insert(kept_.end(), std::move(copy));
}

}  // namespace headrace::fuse
