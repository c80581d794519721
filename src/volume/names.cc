#include "volume/names.h"

#include <algorithm>

namespace headrace::volume {
namespace {

// Deeper than any real tree. It keeps damaged rows from making a loop.
constexpr size_t kDeepest = 65536;

Usage usage_of(const Inode& inode) { return {static_cast<int64_t>(inode.stored_bytes), 1}; }

Entry existing_entry(Edit& edit, const Name& name) {
  check_name(name.text);
  share_directory(edit, name.directory);
  const std::optional<Entry> entry = edit.take_entry(name);
  if (!entry) throw Refusal(ENOENT, name.text);
  return *entry;
}

const Inode& directory_for_new(Edit& edit, const Name& name) {
  check_name(name.text);
  const Inode& directory = share_directory(edit, name.directory);
  if (edit.find(name)) throw Refusal(EEXIST, name.text);
  return directory;
}

void check_removable(Edit& edit, const Inode& inode, const Name& name, bool is_directory) {
  if (inode.is_directory() != is_directory)
    throw Refusal(is_directory ? ENOTDIR : EISDIR, name.text);
  if (is_directory && !edit.is_empty(inode.id)) throw Refusal(ENOTEMPTY, name.text);
}

// The inode's side of losing a name.
void drop_link(Edit& edit, Id id, const Name& name) {
  Inode& inode = edit.change(id);
  inode.changed_ns = edit.now_ns();
  inode.links = inode.is_directory() ? 0 : inode.links - 1;
  if (inode.links > 0) {
    if (inode.parent == name.directory && inode.name == name.text) inode.parent = 0;
    return;
  }
  inode.parent = name.directory;
  inode.name = name.text;
  inode.removed_ms = edit.now_ms();
  edit.charge(inode, -usage_of(inode));
  if (inode.quota == id)
    edit.writing().at(id).post("DELETE FROM @quotas WHERE directory = $1", {id});
}

void check_outside(Edit& edit, Id moved, const Name& to) {
  edit.hold_tree();
  Id above = to.directory;
  for (size_t depth = 0; above != kRoot; ++depth, above = edit.parent_of(above)) {
    if (above == moved || depth == kDeepest) throw Refusal(EINVAL, to.text);
  }
}

// Like XFS, it leaves to `mv` what would need a walk to charge.
void check_movable(Edit& edit, const Inode& inode, const Name& from, const Name& to, Usage freed) {
  if (from.directory == to.directory) return;
  if (inode.is_directory()) check_outside(edit, inode.id, to);
  const Id quota = edit.share(to.directory).quota;
  if (edit.share(from.directory).quota == quota) return;
  if (inode.is_directory() ? inode.quota == inode.id || !edit.is_empty(inode.id) : inode.links > 1)
    throw Refusal(EXDEV, from.text);
  Usage more = usage_of(inode);
  edit.admit(quota, more += -freed, to.text, inode.quota);
}

void settle(Edit& edit, Id id, const Name& from, const Name& to) {
  Inode& inode = edit.change(id);
  inode.changed_ns = edit.now_ns();
  inode.parent = to.directory;
  inode.name = to.text;
  const Id quota = edit.share(to.directory).quota;
  // A file that had several names when a quota was set may not have its directory's tag.
  if ((inode.is_directory() ? edit.share(from.directory).quota : inode.quota) != quota)
    move_to_quota(edit, id, quota);
  edit.put_entry(to, inode);
}

}  // namespace

Inode stat(Volume& volume, Id id) {
  const uint64_t mark = volume.files().mark();
  auto inode = volume.tables().get([&](Scope& scope) { return read_inode(scope, id); });
  if (!inode) throw Refusal(ESTALE, fmt::format("inode {}", id));
  return volume.files().with_pending(std::move(*inode), mark);
}

std::optional<Inode> lookup(Volume& volume, const Name& name, bool doubts_directory) {
  check_name(name.text);
  const uint64_t mark = volume.files().mark();
  auto inode = volume.tables().get([&](Scope& scope) -> std::optional<Inode> {
    const db::Rows rows =
        scope.at(name.directory)
            .query(
                "SELECT coalesce((SELECT inode FROM @entries WHERE parent = $1 AND name = $2), "
                "(SELECT 0 FROM @inodes WHERE id = $1 AND removed_ms = 0))",
                {name.directory, db::Bytes{name.text}});
    if (rows.at(0).is_null(0) && doubts_directory) throw Refusal(ESTALE, name.text);
    const Id id = rows.at(0).integer(0);
    if (id == 0) return std::nullopt;
    if (auto found = read_inode(scope, id)) return found;
    throw Error(Code::kCorrupt, "{}: an entry names inode {}, which has no row", volume.name(), id);
  });
  if (!inode) return std::nullopt;
  return volume.files().with_pending(std::move(*inode), mark);
}

std::vector<Listed> list(Volume& volume, Id directory, std::string_view after, size_t most) {
  const uint64_t mark = volume.files().mark();
  std::vector<Listed> listed = volume.tables().get([&](Scope& scope) {
    std::vector<Entry> entries = read_entries(scope, directory, after, most);
    std::set<Id> ids;
    for (const Entry& entry : entries) ids.insert(entry.inode);
    const std::map<Id, Inode> inodes = read_inodes(scope, ids);
    std::vector<Listed> found;
    for (Entry& entry : entries) {
      const auto inode = inodes.find(entry.inode);
      if (inode == inodes.end()) {
        throw Error(Code::kCorrupt, "{}: an entry names inode {}, which has no row", volume.name(),
                    entry.inode);
      }
      found.push_back({std::move(entry.name), inode->second});
    }
    return found;
  });
  for (Listed& one : listed) one.inode = volume.files().with_pending(std::move(one.inode), mark);
  return listed;
}

std::optional<std::string> path_of(Scope& scope, const Inode& inode) {
  if (inode.id == kRoot) return "";
  std::string path = inode.name;
  Id above = inode.parent;
  for (size_t depth = 0; above != kRoot; ++depth) {
    const std::map<Id, Inode> found = read_bare_inodes(scope, {above});
    if (found.empty() || depth == kDeepest) return std::nullopt;
    path.insert(0, found.begin()->second.name + "/");
    above = found.begin()->second.parent;
  }
  return path;
}

const Inode& share_directory(Edit& edit, Id id) {
  const Inode& directory = edit.share(id);
  if (!directory.is_directory()) throw Refusal(ENOTDIR, directory.name);
  if (directory.removed_ms != 0) throw Refusal(ENOENT, directory.name);
  return directory;
}

void move_to_quota(Edit& edit, Id id, Id quota) {
  Inode& inode = edit.change(id);
  edit.charge(inode, -usage_of(inode));
  inode.quota = quota;
  edit.charge(inode, usage_of(inode));
}

Id new_id(Volume& volume, Id directory, uint32_t mode) {
  return S_ISDIR(mode) ? volume.enrolment().id_anywhere() : volume.enrolment().id_near(directory);
}

Inode& make(Edit& edit, Id id, const Name& name, const Making& making) {
  if (making.target.size() > kLongestPath) throw Refusal(ENAMETOOLONG, name.text);
  const Inode& directory = directory_for_new(edit, name);
  edit.admit(directory.quota, {0, 1}, name.text);
  const bool inherits = (directory.mode & S_ISGID) != 0;
  const bool is_directory = S_ISDIR(making.mode);
  const Time now = Time::from_ns(edit.now_ns());
  Inode& inode = edit.add({.id = id,
                           .mode = making.mode | (inherits && is_directory ? S_ISGID : 0),
                           .uid = making.uid,
                           .gid = inherits ? directory.gid : making.gid,
                           .links = is_directory ? 2U : 1U,
                           .size = making.target.size(),
                           .version = static_cast<uint64_t>(edit.now_ns()),
                           .accessed = now,
                           .modified = now,
                           .changed_ns = edit.now_ns(),
                           .device = making.device,
                           .quota = directory.quota,
                           .parent = name.directory,
                           .name = name.text,
                           .target = making.target});
  edit.put_entry(name, inode);
  return inode;
}

Inode make(Volume& volume, const Name& name, const Making& making) {
  const Id id = new_id(volume, name.directory, making.mode);
  Inode made;
  volume.session().run({.shared = {name.directory}, .free_names = {name}},
                       [&](Edit& edit) { made = make(edit, id, name, making); });
  return made;
}

Inode link(Volume& volume, Id id, const Name& name) {
  const uint64_t mark = volume.files().mark();
  Inode linked;
  const auto operation = [&](Edit& edit) {
    const Inode& directory = directory_for_new(edit, name);
    const Inode& before = edit.take(id);
    if (before.is_directory()) throw Refusal(EPERM, name.text);
    if (before.links == 0) throw Refusal(ENOENT, before.name);
    if (before.links >= kMostLinks) throw Refusal(EMLINK, name.text);
    if (before.quota != directory.quota) throw Refusal(EXDEV, name.text);
    Inode& inode = edit.change(id);
    ++inode.links;
    inode.changed_ns = edit.now_ns();
    if (inode.parent == 0) std::tie(inode.parent, inode.name) = std::tie(name.directory, name.text);
    edit.put_entry(name, inode);
    linked = inode;
  };
  volume.session().run({.shared = {name.directory}, .taken = {id}, .free_names = {name}},
                       operation);
  return volume.files().with_pending(linked, mark);
}

void remove(Edit& edit, const Name& name, bool is_directory) {
  const Inode& inode = edit.take(existing_entry(edit, name).inode);
  check_removable(edit, inode, name, is_directory);
  drop_link(edit, inode.id, name);
  edit.remove_entry(name);
}

void unlink(Volume& volume, const Name& name) {
  volume.session().run({.shared = {name.directory}, .taken_names = {name}},
                       [&](Edit& edit) { remove(edit, name, false); });
}

void remove_directory(Volume& volume, const Name& name) {
  volume.session().run({.shared = {name.directory}, .taken_names = {name}},
                       [&](Edit& edit) { remove(edit, name, true); });
}

void rename(Edit& edit, const Name& from, const Name& to, Renaming how) {
  const Inode& moved = edit.take(existing_entry(edit, from).inode);
  check_name(to.text);
  share_directory(edit, to.directory);
  const std::optional<Entry> there = edit.take_entry(to);
  if (there && how == Renaming::kNoReplace) throw Refusal(EEXIST, to.text);
  if (!there && how == Renaming::kExchange) throw Refusal(ENOENT, to.text);
  if (there && there->inode == moved.id) return;
  const Inode* other = there ? &edit.take(there->inode) : nullptr;
  const bool frees = other != nullptr && (other->is_directory() || other->links == 1);
  check_movable(edit, moved, from, to, frees ? usage_of(*other) : Usage());
  if (other != nullptr && how == Renaming::kExchange) {
    // NOLINTBEGIN(readability-suspicious-call-argument): it goes the other way.
    check_movable(edit, *other, to, from, usage_of(moved));
    settle(edit, other->id, to, from);
    // NOLINTEND(readability-suspicious-call-argument)
  } else {
    if (other != nullptr) check_removable(edit, *other, to, moved.is_directory());
    if (other != nullptr) drop_link(edit, other->id, to);
    edit.remove_entry(from);
  }
  settle(edit, moved.id, from, to);
}

void rename(Volume& volume, const Name& from, const Name& to, Renaming how) {
  volume.session().run({.shared = {from.directory, to.directory}, .taken_names = {from, to}},
                       [&](Edit& edit) { rename(edit, from, to, how); });
}

}  // namespace headrace::volume
