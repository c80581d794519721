#include "frontend/fuse/file_system.h"
#include "volume/names.h"

namespace headrace::fuse {
namespace {

void reply_made(fuse_req_t request, fuse_ino_t parent, const char* name, volume::Making making) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    making.uid = fuse_req_ctx(request)->uid;
    making.gid = fuse_req_ctx(request)->gid;
    system.reply_entry(request, volume::make(system.volume, system.name_of(parent, name), making));
  });
}

// That a name is absent is not cached, so a file that another host has made is found at once.
void look_up(fuse_req_t request, fuse_ino_t parent, const char* name) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const auto inode = volume::lookup(system.volume, system.name_of(parent, name), true);
    system.retries.note_lookup(fuse_req_ctx(request)->pid, inode ? inode->id : 0);
    if (inode) {
      system.reply_entry(request, *inode);
    } else {
      fuse_reply_err(request, ENOENT);
    }
  });
}

void make_node(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, dev_t device) {
  reply_made(request, parent, name, {.mode = mode, .device = device});
}

void make_directory(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode) {
  reply_made(request, parent, name, {.mode = S_IFDIR | mode});
}

void make_link(fuse_req_t request, const char* target, fuse_ino_t parent, const char* name) {
  reply_made(request, parent, name, {.mode = S_IFLNK | ACCESSPERMS, .target = target});
}

void read_link(fuse_req_t request, fuse_ino_t node) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const volume::Inode link = volume::stat(system.volume, system.id_of(node));
    if (link.links == 0) system.refuse_once(request, link, true);
    fuse_reply_readlink(request, link.target.c_str());
  });
}

void add_name(fuse_req_t request, fuse_ino_t node, fuse_ino_t parent, const char* name) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    system.reply_entry(
        request, volume::link(system.volume, system.id_of(node), system.name_of(parent, name)));
  });
}

void remove_file(fuse_req_t request, fuse_ino_t parent, const char* name) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    volume::unlink(system.volume, system.name_of(parent, name));
    fuse_reply_err(request, 0);
  });
}

void remove_directory(fuse_req_t request, fuse_ino_t parent, const char* name) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    volume::remove_directory(system.volume, system.name_of(parent, name));
    fuse_reply_err(request, 0);
  });
}

void move(fuse_req_t request, fuse_ino_t parent, const char* name, fuse_ino_t new_parent,
          const char* new_name, unsigned flags) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    volume::Renaming how = volume::Renaming::kReplace;
    if (flags == RENAME_NOREPLACE) {
      how = volume::Renaming::kNoReplace;
    } else if (flags == RENAME_EXCHANGE) {
      how = volume::Renaming::kExchange;
    } else if (flags != 0) {
      throw volume::Refusal(EINVAL, name);
    }
    const volume::Name from = system.name_of(parent, name);
    // Writing a file and renaming it into place must not show others an empty one, even if it is
    // still open.
    if (system.volume.files().has_any()) {
      const auto moved = volume::lookup(system.volume, from);
      if (const auto file = moved ? system.volume.files().find(moved->id) : nullptr)
        file->commit_for_all();
    }
    volume::rename(system.volume, from, system.name_of(new_parent, new_name), how);
    fuse_reply_err(request, 0);
  });
}

}  // namespace

void add_name_operations(fuse_lowlevel_ops& operations) {
  operations.lookup = look_up;
  operations.mknod = make_node;
  operations.mkdir = make_directory;
  operations.symlink = make_link;
  operations.readlink = read_link;
  operations.link = add_name;
  operations.unlink = remove_file;
  operations.rmdir = remove_directory;
  operations.rename = move;
}

}  // namespace headrace::fuse
