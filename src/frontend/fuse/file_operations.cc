#include <fcntl.h>
#include <unistd.h>

#include "frontend/fuse/file_system.h"
#include "volume/contents.h"
#include "volume/names.h"

namespace headrace::fuse {
namespace {

// The answer to `copy_file_range` has 32 bits.
constexpr uint64_t kLargestCopyBytes = 2 * kGiB;

// Filling the kernel's pages costs a writer more than all else, and an append may land elsewhere
// than the kernel thinks.
bool bypasses_pages(const FileSystem& system, const volume::Inode& inode, int flags) {
  return (flags & O_ACCMODE) == O_WRONLY &&
         (system.drops_bypassed_pages || (flags & O_APPEND) != 0) &&
         (inode.mode & (S_ISUID | S_ISGID)) == 0;
}

void add_handle(FileSystem& system, std::shared_ptr<volume::File> file, const volume::Inode& inode,
                fuse_file_info& info) {
  const auto handle = std::make_shared<Handle>();
  handle->failures = file->failures();
  handle->file = std::move(file);
  handle->may_write = (info.flags & O_ACCMODE) != O_RDONLY;
  handle->is_direct = bypasses_pages(system, inode, info.flags);
  handle->renewal = system.told.renew_pages(inode);
  info.fh = system.handles.add(handle);
  info.keep_cache = handle->renewal == 0 ? 1 : 0;
  info.direct_io = handle->is_direct ? 1 : 0;
}

void open_with_copies(fuse_req_t request, fuse_ino_t node, std::shared_ptr<volume::File> file,
                      const volume::Inode& now, fuse_file_info& info) {
  FileSystem& system = FileSystem::of(request);
  Passthrough& passthrough = *system.passthrough;
  const std::shared_ptr<const Copy> copy = passthrough.open(node, now);
  // What the kernel has been told is known for the file, and not for each of its nodes.
  const bool has_moved = passthrough.has_moved(now.id);
  if (has_moved) fuse_lowlevel_notify_inval_inode(system.session, node, -1, 0);
  if (copy) {
    info.fh = system.handles.add(
        std::make_shared<Handle>(Handle{.file = std::move(file), .copy_bytes = now.size}));
  } else {
    add_handle(system, std::move(file), now, info);
    if (has_moved) info.keep_cache = 0;
  }
  if ((copy ? copy->backing.reply_open(request, info.fh) : fuse_reply_open(request, &info)) != 0) {
    system.handles.take(&info);
    passthrough.release(node);
  }
}

// Close-to-open: every open looks at the catalog.
void open_file(fuse_req_t request, fuse_ino_t node, fuse_file_info* info) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const std::shared_ptr<volume::File> file = system.volume.files().share(system.id_of(node));
    const volume::Inode now = file->refresh();
    const bool is_outdated = system.passthrough && (node != system.node_of(now.id) ||
                                                    system.passthrough->outdated(node, now));
    system.refuse_once(request, now, is_outdated || system.told.needs_lookup(now));
    if (system.told.has_old_attributes(now)) system.drop_attributes(now.id);
    if (system.passthrough) {
      open_with_copies(request, node, file, now, *info);
      return;
    }
    add_handle(system, file, now, *info);
    if (fuse_reply_open(request, info) != 0) system.handles.take(info);
  });
}

void create_file(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
                 fuse_file_info* info) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const fuse_ctx& caller = *fuse_req_ctx(request);
    const volume::Name place = system.name_of(parent, name);
    volume::Inode made;
    try {
      made = volume::make(system.volume, place,
                          {.mode = S_IFREG | mode, .uid = caller.uid, .gid = caller.gid});
    } catch (const volume::Refusal& refusal) {
      // Another host has been quicker. The kernel then looks again, and opens that one.
      if (refusal.errno_value() != EEXIST || (info->flags & O_EXCL) != 0) throw;
      system.retries.must_refuse(caller.pid, 0, true);
      throw volume::Refusal(ESTALE, name);
    }
    system.retries.note_lookup(caller.pid, 0);
    const std::shared_ptr<volume::File> file = system.volume.files().share(made.id);
    file->adopt(made);
    add_handle(system, file, made, *info);
    const fuse_entry_param entry = system.entry_of(made);
    if (fuse_reply_create(request, &entry, info) != 0) system.handles.take(info);
  });
}

void read_file(fuse_req_t request, fuse_ino_t /*node*/, size_t size, off_t offset,
               fuse_file_info* info) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const Buffer bytes = system.volume.pool()->acquire(size);
    const size_t count = system.handles.at(info)->file->read(offset, {bytes.get(), size});
    fuse_reply_buf(request, bytes.get(), count);
  });
}

// The kernel puts an append at the size that it has cached, which may be inside another host's.
void write_file(fuse_req_t request, fuse_ino_t /*node*/, const char* bytes, size_t size,
                off_t offset, fuse_file_info* info) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const std::shared_ptr<Handle> handle = system.handles.at(info);
    const volume::Id id = handle->file->id();
    const auto asked = static_cast<uint64_t>(offset);
    const bool appends = (info->flags & O_APPEND) != 0 && info->writepage == 0;
    system.told.note_write(id, 0);
    // The kernel does it for other writes. These bits can only have been set since the opening.
    if (handle->is_direct && fuse_req_ctx(request)->uid != 0) handle->file->drop_privileges();
    handle->file->write(appends ? std::nullopt : std::optional(asked), {bytes, size},
                        handle->failures);
    system.told.note_write(id, asked + size);
    // The kernel follows only other writes with an `fsync`.
    if (handle->is_direct && (info->flags & O_DSYNC) != 0) handle->commit(true);
    fuse_reply_write(request, size);
  });
}

// At every `close`.
void flush_file(fuse_req_t request, fuse_ino_t /*node*/, fuse_file_info* info) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const std::shared_ptr<Handle> handle = system.handles.at(info);
    system.told.confirm_pages(handle->file->id(), handle->renewal);
    release_process_locks(system, *handle, info->lock_owner);
    if (handle->may_write) handle->commit();
    fuse_reply_err(request, 0);
  });
}

// After the last `close` and `munmap`. Nobody hears of a failure but the log.
void release_file(fuse_req_t request, fuse_ino_t node, fuse_file_info* info) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const std::shared_ptr<Handle> handle = system.handles.take(info);
    if (system.passthrough) system.passthrough->release(node);
    release_file_locks(system, *handle, info->fh);
    if (handle->may_write) handle->file->commit_for_all();
    fuse_reply_err(request, 0);
  });
}

void sync_file(fuse_req_t request, fuse_ino_t /*node*/, int /*is_data_only*/,
               fuse_file_info* info) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const std::shared_ptr<Handle> handle = system.handles.at(info);
    if (!system.settings.is_read_only) handle->commit(true);
    fuse_reply_err(request, 0);
  });
}

// No room is set aside: the pool has no such notion.
void allocate(fuse_req_t request, fuse_ino_t node, int mode, off_t offset, off_t length,
              fuse_file_info* info) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    system.handles.at(info)->commit();
    const volume::Id id = system.id_of(node);
    const int action = mode & ~FALLOC_FL_KEEP_SIZE;
    const bool may_grow = action == mode;
    const Interval range{static_cast<uint64_t>(offset), static_cast<uint64_t>(offset + length)};
    if (action != 0 && action != FALLOC_FL_PUNCH_HOLE && action != FALLOC_FL_ZERO_RANGE)
      throw volume::Refusal(EOPNOTSUPP, "fallocate");
    volume::edit_file(system.volume, id, [&](volume::Edit& edit) {
      if (action != 0) {
        volume::punch(edit, id, range, may_grow);
      } else if (may_grow && range.end > edit.take(id).size) {
        volume::truncate(edit, id, range.end);
      }
    });
    system.told.note_write(id, may_grow ? range.end : 0);
    fuse_reply_err(request, 0);
  });
}

void copy_range(fuse_req_t request, fuse_ino_t source, off_t from, fuse_file_info* /*source_info*/,
                fuse_ino_t target, off_t to, fuse_file_info* target_info, size_t size,
                int /*flags*/) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    system.handles.at(target_info)->commit();
    const auto begin = static_cast<uint64_t>(from);
    uint64_t copied = 0;
    const auto clone = [&](volume::Edit& edit) {
      copied = volume::clone(edit, source, {begin, begin + std::min(size, kLargestCopyBytes)},
                             target, to);
    };
    volume::edit_file(system.volume, target, clone, source);
    system.told.note_write(target, copied > 0 ? to + copied : 0);
    fuse_reply_write(request, copied);
  });
}

void seek_file(fuse_req_t request, fuse_ino_t /*node*/, off_t offset, int whence,
               fuse_file_info* info) {
  answer(request, [&] {
    const std::shared_ptr<Handle> handle = FileSystem::of(request).handles.at(info);
    uint64_t found = offset;
    // The file's holes may no longer be those of its copy, so a copy is all data.
    if (const auto size = handle->copy_bytes) {
      if (found >= *size) throw volume::Refusal(ENXIO, "lseek");
      if (whence == SEEK_HOLE) found = *size;
    } else {
      found = handle->file->seek(offset, whence == SEEK_DATA);
    }
    fuse_reply_lseek(request, static_cast<off_t>(found));
  });
}

}  // namespace

void add_file_operations(fuse_lowlevel_ops& operations) {
  operations.open = open_file;
  operations.create = create_file;
  operations.read = read_file;
  operations.write = write_file;
  operations.flush = flush_file;
  operations.release = release_file;
  operations.fsync = sync_file;
  operations.fallocate = allocate;
  operations.copy_file_range = copy_range;
  operations.lseek = seek_file;
}

}  // namespace headrace::fuse
