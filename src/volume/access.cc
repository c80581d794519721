#include "volume/access.h"

#include <unistd.h>

#include <algorithm>

namespace headrace::volume {

User User::own() { return {.uid = ::geteuid(), .gid = ::getegid(), .is_trusted = true}; }

bool User::is_in(uint32_t group) const {
  return gid == group || std::ranges::count(groups, group) > 0;
}

bool may(const User& user, const Inode& inode, unsigned rights) {
  if (user.is_root()) return true;
  unsigned shift = user.is_in(inode.gid) ? 3 : 0;
  if (user.uid == inode.uid) shift = 6;
  return ((inode.mode >> shift) & rights) == rights;
}

void check_access(const User& user, const Inode& inode, unsigned rights) {
  if (!may(user, inode, rights)) throw Refusal(EACCES, inode.id == kRoot ? "/" : inode.name);
}

void check_adding(const User& user, const Inode& directory) {
  check_access(user, directory, kMayWrite | kMaySearch);
}

void check_removing(const User& user, const Inode& directory, const Inode& inode) {
  check_adding(user, directory);
  if ((directory.mode & S_ISVTX) != 0 && !user.owns(directory) && !user.owns(inode))
    throw Refusal(EPERM, inode.name);
}

}  // namespace headrace::volume
