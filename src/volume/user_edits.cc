#include "volume/user_edits.h"

namespace headrace::volume {
namespace {

// Its entry ".." changes if it goes to another directory.
void check_leaving(Edit& edit, const User& user, const Name& name, bool changes_parent) {
  check_name(name.text);
  check_access(user, share_directory(edit, name.directory), kMaySearch);
  const std::optional<Entry> entry = edit.take_entry(name);
  if (!entry) return;
  const Inode& inode = edit.take(entry->inode);
  check_removing(user, edit.share(name.directory), inode);
  if (changes_parent && inode.is_directory()) check_access(user, inode, kMayWrite);
}

bool may_change(const User& user, const Inode& inode, const Changes& changes, bool is_touch) {
  if (user.is_root()) return true;
  const uint32_t gid = changes.gid.value_or(inode.gid);
  if (changes.uid.value_or(inode.uid) != inode.uid || (gid != inode.gid && !user.is_in(gid)))
    return false;
  const bool sets_times = changes.accessed || changes.modified;
  return user.owns(inode) ||
         (!changes.permissions && gid == inode.gid && (is_touch || !sets_times));
}

}  // namespace

void remove_as(Edit& edit, const User& user, const Name& name, bool is_directory) {
  check_leaving(edit, user, name, false);
  remove(edit, name, is_directory);
}

void rename_as(Edit& edit, const User& user, const Name& from, const Name& to, Renaming how) {
  check_leaving(edit, user, from, from.directory != to.directory);
  if (!edit.take_entry(from)) throw Refusal(ENOENT, from.text);
  check_leaving(edit, user, to, false);
  check_adding(user, edit.share(to.directory));
  rename(edit, from, to, how);
}

Inode& change_as(Edit& edit, const User& user, Id id, Changes changes, bool is_touch) {
  const Inode& inode = edit.take(id);
  if (!may_change(user, inode, changes, is_touch)) throw Refusal(EPERM, inode.name);
  if ((changes.size || changes.accessed || changes.modified) && !user.owns(inode))
    check_access(user, inode, kMayWrite);
  const uint32_t gid = changes.gid.value_or(inode.gid);
  const bool changes_hands = changes.uid.value_or(inode.uid) != inode.uid || gid != inode.gid;
  if (changes.permissions) {
    if (!user.is_root() && !user.is_in(gid)) *changes.permissions &= ~S_ISGID;
  } else if (!inode.is_directory() && (changes_hands || (changes.size && !user.is_root()))) {
    changes.permissions = inode.mode & ~(S_ISUID | ((inode.mode & S_IXGRP) != 0 ? S_ISGID : 0));
  }
  return change(edit, id, changes);
}

}  // namespace headrace::volume
