// A lock is also a point where hosts agree: taking one looks at the catalog, as an open does, and
// giving one up commits, as a close does.
#include <fcntl.h>
#include <sys/file.h>

#include "base/settings.h"
#include "frontend/fuse/file_system.h"

namespace headrace::fuse {
namespace {

using volume::FileLock;

constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

FileLock lock_of(const struct flock& range, const fuse_file_info& info) {
  FileLock lock{.owner = info.lock_owner,
                .first = range.l_start,
                .last = range.l_len == 0 ? kEnd : range.l_start + (range.l_len - 1),
                .pid = range.l_pid,
                .handle = info.fh};
  if (range.l_type == F_RDLCK) lock.type = FileLock::Type::kShared;
  if (range.l_type == F_WRLCK) lock.type = FileLock::Type::kExclusive;
  return lock;
}

// The lock must go even so. The handles that wrote will tell of the failure.
void commit_quietly(volume::File& file) {
  try {
    file.commit_for_all();
  } catch (const Error& error) {
    warn(error.what());
  }
}

bool try_lock(FileSystem& system, const Handle& handle, const FileLock& wanted) {
  const volume::Id id = handle.file->id();
  const bool may_release = system.volume.locks().holds(id, wanted.owner, wanted.is_flock);
  if (may_release) commit_quietly(*handle.file);
  const bool is_granted = system.volume.locks().set(id, wanted);
  if (may_release && system.lock_waits) system.lock_waits->wake();
  if (!is_granted || wanted.type == FileLock::Type::kNone) return is_granted;
  if (system.told.has_old_attributes(handle.file->refresh())) system.drop_attributes(id);
  return true;
}

void set_lock(fuse_req_t request, const fuse_file_info* info, const FileLock& wanted, bool waits) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const std::shared_ptr<Handle> handle = system.handles.at(info);
    if (try_lock(system, *handle, wanted)) {
      fuse_reply_err(request, 0);
    } else if (waits && system.lock_waits) {
      system.lock_waits->add(request, [&system, handle, wanted] {
        return !system.volume.locks().conflict(handle->file->id(), wanted) &&
               try_lock(system, *handle, wanted);
      });
    } else {
      fuse_reply_err(request, EAGAIN);
    }
  });
}

void lock_range(fuse_req_t request, fuse_ino_t /*node*/, fuse_file_info* info, struct flock* range,
                int waits) {
  set_lock(request, info, lock_of(*range, *info), waits != 0);
}

void lock_file(fuse_req_t request, fuse_ino_t /*node*/, fuse_file_info* info, int operation) {
  // The kernel's name for the owner may be reused before this one's release has arrived.
  FileLock wanted{.is_flock = true, .owner = info->fh, .handle = info->fh};
  if ((operation & LOCK_SH) != 0) wanted.type = FileLock::Type::kShared;
  if ((operation & LOCK_EX) != 0) wanted.type = FileLock::Type::kExclusive;
  set_lock(request, info, wanted, (operation & LOCK_NB) == 0);
}

void test_range(fuse_req_t request, fuse_ino_t node, fuse_file_info* info, struct flock* range) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    struct flock found = *range;
    found.l_type = F_UNLCK;
    if (const auto other =
            system.volume.locks().conflict(system.id_of(node), lock_of(*range, *info))) {
      found.l_type = other->type == FileLock::Type::kShared ? F_RDLCK : F_WRLCK;
      found.l_start = other->first;
      found.l_len = other->last == kEnd ? 0 : other->last - other->first + 1;
      found.l_pid = static_cast<pid_t>(other->pid);
    }
    fuse_reply_lock(request, &found);
  });
}

}  // namespace

void release_process_locks(FileSystem& system, const Handle& handle, uint64_t owner) {
  if (system.volume.locks().holds(handle.file->id(), owner, false))
    try_lock(system, handle, {.owner = owner});
}

void release_file_locks(FileSystem& system, const Handle& handle, uint64_t number) {
  const volume::Id id = handle.file->id();
  if (system.volume.locks().taken_through(id, number).empty()) return;
  commit_quietly(*handle.file);
  system.volume.locks().release(id, number);
  if (system.lock_waits) system.lock_waits->wake();
}

void add_lock_operations(fuse_lowlevel_ops& operations) {
  operations.getlk = test_range;
  operations.setlk = lock_range;
  operations.flock = lock_file;
}

}  // namespace headrace::fuse
