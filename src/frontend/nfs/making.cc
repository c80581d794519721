#include <sys/sysmacros.h>

#include "frontend/nfs/request.h"
#include "volume/user_edits.h"

namespace headrace::nfs {
namespace {

using namespace volume;

constexpr uint32_t kUnchecked = 0;
constexpr uint32_t kExclusive = 2;

struct Made {
  Inode inode;
  bool is_new = false;  // If not, it had the name already.
};

// A client may pass its own root for the owner, and is not to fail for being squashed.
Changes allowed_at_making(const User& user, Changes changes) {
  if (!user.is_root()) changes.uid.reset();
  if (!user.is_root() && changes.gid && !user.is_in(*changes.gid)) changes.gid.reset();
  return changes;
}

Made make_unless_there(const Request& request, const WireName& where, Making making,
                       const Changes& asked) {
  const Name name = request.name_of(where);
  if (name.text == "." || name.text == "..") throw Refusal(EEXIST, name.text);
  check_name(name.text);
  const User& user = request.user;
  Changes changes = allowed_at_making(user, asked);
  if (!S_ISREG(making.mode)) changes.size.reset();
  if (S_ISLNK(making.mode)) changes.permissions.reset();
  making.uid = user.uid;
  making.gid = user.gid;
  const Id id = new_id(*request.volume, name.directory, making.mode);
  Made made;
  request.volume->session().run(
      {.shared = {name.directory}, .free_names = {name}}, [&](Edit& edit) {
        check_access(user, share_directory(edit, name.directory), kMaySearch);
        if (const std::optional<Entry> there = edit.find(name)) {
          made = {edit.take(there->inode), false};
          return;
        }
        check_adding(user, edit.share(name.directory));
        const uint32_t inherited = make(edit, id, name, making).mode & S_ISGID;
        change_as(edit, user, id, changes, false).mode |= inherited;
        made = {edit.take(id), true};
      });
  return made;
}

void put_made(Request& request, const Inode& inode) {
  request.results.flag(true);
  request.put_handle(inode.id);
  request.put_known(inode);
  request.put_changed(request.handle.inode);
}

void make_new(Request& request, const WireName& where, const Making& making,
              const WireChanges& changes) {
  const Made made = make_unless_there(request, where, making, changes_in(changes));
  if (!made.is_new) throw Refusal(EEXIST, view_of(where.text));
  put_made(request, made.inode);
}

// The verifier is kept in the times, which the client then sets. So even another gateway knows the
// call when it comes again.
void create_exclusively(Request& request, const WireName& where, uint64_t verifier) {
  const Time accessed{static_cast<int64_t>((verifier >> 32U) & INT32_MAX)};
  const Time modified{static_cast<int64_t>(verifier & INT32_MAX)};
  const Inode file = make_unless_there(request, where, {S_IFREG | 0600},
                                       {.accessed = accessed, .modified = modified})
                         .inode;
  if (!file.is_file() || file.size != 0 || file.accessed != accessed || file.modified != modified)
    throw Refusal(EEXIST, view_of(where.text));
  put_made(request, file);
}

void create_or_open(Request& request, const WireName& where, const Changes& changes) {
  const Made made = make_unless_there(request, where, {}, changes);
  const Id id = made.inode.id;
  if (!made.inode.is_file()) throw Refusal(EEXIST, view_of(where.text));
  if (made.is_new || !changes.size) {
    put_made(request, made.is_new ? made.inode : stat(*request.volume, id));
    return;
  }
  put_made(request, edit_file(*request.volume, id, [&](Edit& edit) {
             check_access(request.user, edit.take(id), kMayWrite);
             change_as(edit, request.user, id, {.size = changes.size}, false);
           }));
}

}  // namespace

void create_file(Request& request) {
  const Decoded asked(xdr_WireCreate, request.arguments);
  const auto& [how, given] = asked->creation;
  if (how == kExclusive) {
    create_exclusively(request, asked->name, given.verifier);
  } else if (how == kUnchecked) {
    create_or_open(request, asked->name, changes_in(given.unchecked));
  } else {
    make_new(request, asked->name, {}, given.guarded);
  }
}

void make_directory(Request& request) {
  const Decoded asked(xdr_WireMakeDirectory, request.arguments);
  make_new(request, asked->name, {S_IFDIR | 0755}, asked->changes);
}

void make_link(Request& request) {
  const Decoded asked(xdr_WireMakeLink, request.arguments);
  const std::string target(view_of(asked->target));
  if (target.empty() || target.find('\0') != std::string::npos) throw Refusal(EINVAL, target);
  make_new(request, asked->name, {.mode = S_IFLNK | ACCESSPERMS, .target = target}, asked->changes);
}

void make_special(Request& request) {
  const Decoded asked(xdr_WireMakeSpecial, request.arguments);
  const auto& [number, given] = asked->special;
  const uint32_t type = type_numbered(number);
  if (type == S_IFSOCK || type == S_IFIFO) {
    make_new(request, asked->name, {type | 0644},
             type == S_IFSOCK ? given.socket_file : given.pipe_file);
    return;
  }
  if (type != S_IFBLK && type != S_IFCHR) throw Refusal(kBadType, "a type");
  if (!request.user.is_root()) throw Refusal(EPERM, "a device");
  const WireDeviceFile& file = type == S_IFBLK ? given.block_device : given.character_device;
  // As Linux has them. A larger one would not fit a row.
  if (file.device.high >= 1U << 12U || file.device.low >= 1U << 20U)
    throw Refusal(EINVAL, "a device");
  make_new(request, asked->name,
           {.mode = type | 0644, .device = makedev(file.device.high, file.device.low)},
           file.changes);
}

}  // namespace headrace::nfs
