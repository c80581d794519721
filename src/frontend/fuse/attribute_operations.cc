#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "frontend/fuse/file_system.h"
#include "frontend/fuse/mount_table.h"
#include "volume/attributes.h"
#include "volume/names.h"
#include "volume/space.h"

namespace headrace::fuse {
namespace {

constexpr int64_t kUnitBytes = 4096;

void get_status(fuse_req_t request, fuse_ino_t node, fuse_file_info* /*info*/) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const volume::Inode now = volume::stat(system.volume, system.id_of(node));
    if (const auto then =
            system.passthrough ? system.passthrough->outdated(node, now) : std::nullopt) {
      const struct stat status = status_of(*then);
      fuse_reply_attr(request, &status, 0);
    } else {
      system.reply_attributes(request, now);
    }
  });
}

void set_status(fuse_req_t request, fuse_ino_t node, struct stat* status, int fields,
                fuse_file_info* info) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const auto has = [fields](int field) { return (fields & field) != 0; };
    const volume::Time now = volume::Time::now();
    if (info != nullptr && has(FUSE_SET_ATTR_SIZE)) system.handles.at(info)->commit();
    volume::Changes changes;
    if (has(FUSE_SET_ATTR_MODE)) changes.permissions = status->st_mode;
    if (has(FUSE_SET_ATTR_UID)) changes.uid = status->st_uid;
    if (has(FUSE_SET_ATTR_GID)) changes.gid = status->st_gid;
    if (has(FUSE_SET_ATTR_SIZE)) changes.size = status->st_size;
    if (has(FUSE_SET_ATTR_ATIME))
      changes.accessed = {status->st_atim.tv_sec, status->st_atim.tv_nsec};
    if (has(FUSE_SET_ATTR_MTIME))
      changes.modified = {status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
    if (has(FUSE_SET_ATTR_ATIME_NOW)) changes.accessed = now;
    if (has(FUSE_SET_ATTR_MTIME_NOW)) changes.modified = now;
    system.reply_attributes(request, volume::change(system.volume, system.id_of(node), changes));
  });
}

// Access control lists and capabilities are not enforced, so they are not stored. The kernel asks
// for the capabilities before every write.
bool is_stored(std::string_view name) {
  return name.starts_with("user.") || name.starts_with("trusted.") ||
         (name.starts_with("security.") && name != "security.capability");
}

void reply_sized(fuse_req_t request, const std::string& bytes, size_t room) {
  if (room == 0) {
    fuse_reply_xattr(request, bytes.size());
  } else if (room < bytes.size()) {
    fuse_reply_err(request, ERANGE);
  } else {
    fuse_reply_buf(request, bytes.data(), bytes.size());
  }
}

void get_attribute(fuse_req_t request, fuse_ino_t node, const char* name, size_t room) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    if (node == FUSE_ROOT_ID && name == std::string_view(kProcessAttribute)) {
      reply_sized(request, std::to_string(::getpid()), room);
    } else if (system.passthrough && name == kCopyAttribute) {
      const volume::Inode now = volume::stat(system.volume, system.id_of(node));
      reply_sized(request, system.passthrough->will_use_copy(now) ? "1" : "0", room);
    } else if (is_stored(name)) {
      reply_sized(request, volume::get_attribute(system.volume, system.id_of(node), name), room);
    } else {
      fuse_reply_err(request, std::string_view(name).starts_with("security.") ? ENODATA : ENOTSUP);
    }
  });
}

void list_attributes(fuse_req_t request, fuse_ino_t node, size_t room) {
  answer(request, [&] {
    const FileSystem& system = FileSystem::of(request);
    std::string names;
    for (const std::string& name : volume::list_attributes(system.volume, system.id_of(node))) {
      if (is_stored(name) && (!name.starts_with("trusted.") || fuse_req_ctx(request)->uid == 0))
        names += name + '\0';
    }
    reply_sized(request, names, room);
  });
}

void set_attribute(fuse_req_t request, fuse_ino_t node, const char* name, const char* value,
                   size_t size, int flags) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    if (!is_stored(name)) throw volume::Refusal(ENOTSUP, name);
    volume::Setting how = volume::Setting::kAny;
    if ((flags & XATTR_CREATE) != 0) how = volume::Setting::kCreate;
    if ((flags & XATTR_REPLACE) != 0) how = volume::Setting::kReplace;
    volume::set_attribute(system.volume, system.id_of(node), name, {value, size}, how);
    fuse_reply_err(request, 0);
  });
}

void remove_attribute(fuse_req_t request, fuse_ino_t node, const char* name) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    if (!is_stored(name)) throw volume::Refusal(ENODATA, name);
    volume::remove_attribute(system.volume, system.id_of(node), name);
    fuse_reply_err(request, 0);
  });
}

void get_space(fuse_req_t request, fuse_ino_t node) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const auto [used, free] = volume::space_at(system.volume, system.id_of(node));
    struct statvfs space = {};
    space.f_bsize = space.f_frsize = kUnitBytes;
    space.f_blocks = (used.bytes + free.bytes) / kUnitBytes;
    space.f_bfree = space.f_bavail = free.bytes / kUnitBytes;
    space.f_files = used.inodes + free.inodes;
    space.f_ffree = space.f_favail = free.inodes;
    space.f_namemax = volume::kLongestName;
    fuse_reply_statfs(request, &space);
  });
}

}  // namespace

void add_attribute_operations(fuse_lowlevel_ops& operations) {
  operations.getattr = get_status;
  operations.setattr = set_status;
  operations.getxattr = get_attribute;
  operations.listxattr = list_attributes;
  operations.setxattr = set_attribute;
  operations.removexattr = remove_attribute;
  operations.statfs = get_space;
}

}  // namespace headrace::fuse
