#include "volume/edit.h"

#include <algorithm>

#include "base/random.h"

namespace headrace::volume {
namespace {

constexpr Id kTree = 0;

Refusal stale(Id id) { return {ESTALE, fmt::format("inode {}", id)}; }

}  // namespace

Edit::Edit(Scope& scope, Id session, QuotaBook& book)
    : scope_(scope), session_(session), book_(book), now_ns_(volume::now_ns()) {}

LockKey Edit::key_of(Id id) const {
  const Tables& tables = scope_.tables();
  return {tables.range_of(id).server, static_cast<int64_t>(mix(mix(0, tables.volume()), id) >> 1U)};
}

LockKey Edit::key_of(const Name& name) const {
  const LockKey directory = key_of(name.directory);
  return {directory.server, static_cast<int64_t>(derive(directory.key, name.text) >> 1U)};
}

void Edit::lock(std::span<const Needs* const> needs, std::span<const EditLock> others) {
  const auto want = [this](LockKey key, bool is_shared) {
    bool& held_shared = locks_.try_emplace(key, true).first->second;
    held_shared = held_shared && is_shared;
  };
  for (const EditLock& other : others) want(other.key, other.is_shared);
  for (const Needs* one : needs) {
    for (const Id id : one->shared) want(key_of(id), true);
    for (const Id id : one->taken) want(key_of(id), false);
    for (const Name& name : one->taken_names) want(key_of(name), false);
  }
  std::map<size_t, std::vector<db::Lock>> ordered;
  for (const auto& [at, is_shared] : locks_) ordered[at.server].push_back({at.key, is_shared});
  for (const auto& [server, locks] : ordered) scope_.on(server).lock(locks);
}

void Edit::fetch(std::span<const Needs* const> needs) {
  std::set<Id> ids;
  for (const Needs* one : needs) {
    ids.insert(one->shared.begin(), one->shared.end());
    ids.insert(one->taken.begin(), one->taken.end());
    for (const Name& name : one->free_names) entries_[name];
    for (const Name& name : one->taken_names) entries_[name];
  }
  for (auto& [id, inode] : read_bare_inodes(scope_, ids)) inodes_[id].inode = std::move(inode);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const Id directory = next->first.directory;
    std::vector<db::Value> names;
    for (; next != entries_.end() && next->first.directory == directory; ++next)
      names.emplace_back(db::Bytes{next->first.text});
    for (const db::Row& row : scope_.at(directory).query_in(
             "SELECT name, inode, type FROM @entries WHERE parent = $1 AND name", {directory},
             names)) {
      entries_[{directory, row.text(0)}] = {Entry{row.text(0), static_cast<Id>(row.integer(1)),
                                                  static_cast<uint32_t>(row.integer(2))},
                                            true};
    }
  }
}

bool Edit::acquire(EditLock lock) {
  const auto found = locks_.find(lock.key);
  if (found != locks_.end() && (lock.is_shared || !found->second)) return false;
  if (!scope_.on(lock.key.server).try_lock({lock.key.key, lock.is_shared})) throw LockIsTaken(lock);
  locks_[lock.key] = lock.is_shared;
  return true;
}

Edit::HeldInode& Edit::held(Id id) {
  if (const auto found = inodes_.find(id); found != inodes_.end()) return found->second;
  auto read = read_bare_inodes(scope_, {id});
  if (read.empty()) throw stale(id);
  return inodes_[id] = {std::move(read.begin()->second)};
}

const Inode& Edit::share(Id id) {
  if (!inodes_.contains(id)) acquire({key_of(id), true});
  return held(id).inode;
}

const Inode& Edit::take(Id id) {
  const auto found = inodes_.find(id);
  if (found != inodes_.end() && found->second.is_folded) return found->second.inode;
  acquire({key_of(id), false});
  HeldInode& one = held(id);
  one.is_folded = true;
  if (!one.inode.is_directory()) return one.inode;
  const Touch stored = read_touch(scope_, id);
  stored.apply_to(one.inode);
  one.has_touch_rows = stored.changed_ns != 0;
  if (const auto pending = touches_.extract(id)) {
    pending.mapped().apply_to(one.inode);
    one.state = State::kChanged;
    flushed_changes_ = kNever;
  }
  return one.inode;
}

Inode& Edit::change(Id id) {
  take(id);
  HeldInode& one = inodes_.at(id);
  if (one.state == State::kClean) one.state = State::kChanged;
  changed_.insert(id);
  ++changes_;
  return one.inode;
}

bool Edit::exists(Id id) {
  try {
    take(id);
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

// Nobody else can know of it, so it needs no lock.
Inode& Edit::add(Inode inode) {
  const Id id = inode.id;
  charge(inode, {0, 1});
  changed_.insert(id);
  return (inodes_[id] = {std::move(inode), State::kNew, true}).inode;
}

void Edit::erase(const std::vector<Id>& ids) {
  for (const Id id : ids) take(id);
  for (const auto& [range, keys] : scope_.tables().by_range(ids)) {
    const RangeRows rows = writing().range(range);
    for (const db::Row& row :
         rows.query_in("SELECT object, length FROM @extents WHERE inode", {}, keys)) {
      if (row.integer(0) != 0) references_[row.integer(0)] -= row.integer(1);
    }
    for (const char* head :
         {"DELETE FROM @extents WHERE inode", "DELETE FROM @inodes WHERE id",
          "DELETE FROM @xattrs WHERE inode", "DELETE FROM @touches WHERE directory",
          "DELETE FROM @attachments WHERE inode", "DELETE FROM @locks WHERE inode"}) {
      rows.query_in(head, {}, keys);
    }
  }
  for (const Id id : ids) inodes_.erase(id);
}

void Edit::hold_tree() { acquire({key_of(kTree), false}); }

Id Edit::parent_of(Id directory) {
  if (const auto found = inodes_.find(directory); found != inodes_.end())
    return found->second.inode.parent;
  const auto read = read_bare_inodes(scope_, {directory});
  if (read.empty()) throw stale(directory);
  return read.begin()->second.parent;
}

Edit::HeldEntry& Edit::held(const Name& name) {
  if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
  const std::optional<Entry> entry = read_entry(scope_, name);
  return entries_[name] = {entry, entry.has_value()};
}

std::optional<Entry> Edit::find(const Name& name) { return held(name).entry; }

std::optional<Entry> Edit::take_entry(const Name& name) {
  if (acquire({key_of(name), false})) {
    const auto found = entries_.find(name);
    if (found != entries_.end() && !found->second.is_changed) entries_.erase(found);
  }
  return find(name);
}

void Edit::touch(Id directory, int64_t links) {
  ++changes_;
  changed_.insert(directory);
  if (held(directory).is_folded) {
    Touch{now_ns_, links}.apply_to(change(directory));
  } else {
    Touch& pending = touches_[directory];
    pending = {now_ns_, pending.links + links};
  }
}

void Edit::put_entry(const Name& name, const Inode& inode) {
  HeldEntry& one = held(name);
  touch(name.directory,
        (inode.is_directory() ? 1 : 0) - (one.entry && S_ISDIR(one.entry->type) ? 1 : 0));
  one.entry = {name.text, inode.id, inode.mode & S_IFMT};
  one.is_changed = true;
}

void Edit::remove_entry(const Name& name) {
  HeldEntry& one = held(name);
  touch(name.directory, one.entry && S_ISDIR(one.entry->type) ? -1 : 0);
  one.entry.reset();
  one.is_changed = true;
}

bool Edit::is_empty(Id directory) {
  take(directory);
  return read_entries(reading(), directory, "", 1).empty();
}

Extents Edit::extents(Id inode, Interval range) {
  const Inode& file = take(inode);
  if (file.extents == 0 || range.begin >= file.size || range.size() == 0) return {};
  return read_extents(reading(), inode, range);
}

void Edit::count_extent(Id inode, const Extent& extent, int64_t sign) {
  const int64_t bytes = sign * static_cast<int64_t>(extent.length);
  Inode& file = change(inode);
  file.extents += sign;
  file.stored_bytes += bytes;
  if (file.links > 0) charge(file, {bytes, 0});
  if (extent.object != 0) references_[extent.object] += bytes;
}

void Edit::add_extent(Id inode, const Extent& extent) {
  count_extent(inode, extent, 1);
  added_extents_[{inode, extent.at}] = extent;
}

void Edit::remove_extent(Id inode, const Extent& extent) {
  count_extent(inode, extent, -1);
  if (added_extents_.erase({inode, extent.at}) == 0) removed_extents_.emplace(inode, extent.at);
}

void Edit::add_object(Object object) {
  ++changes_;
  const Id id = object.id;
  added_objects_[id] = std::move(object);
}

void Edit::reload_quotas() {
  book_.replace(read_quotas(scope_));
  has_fresh_quotas_ = true;
}

void Edit::admit(Id quota, Usage more, std::string_view what, Id from) {
  if (book_.knows(quota) && book_.has_room(quota, more, charges_, from)) return;
  if (!has_fresh_quotas_) reload_quotas();
  if (!book_.has_room(quota, more, charges_, from)) throw Refusal(EDQUOT, what);
}

void Edit::charge(const Inode& inode, Usage usage) {
  ++changes_;
  usage_[{scope_.tables().range_of(inode.id).number, inode.quota}] += usage;
  charges_[inode.quota] += usage;
}

Scope& Edit::reading() {
  flush();
  return scope_;
}

Scope& Edit::writing() {
  flush();
  flushed_changes_ = ++changes_;
  return scope_;
}

}  // namespace headrace::volume
