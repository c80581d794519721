#include "frontend/s3/history.h"

#include "volume/upload.h"

namespace headrace::s3_gateway {

using namespace volume;

HistoryPlan::HistoryPlan(Volume& volume, std::string own_key, Versioning settings)
    : key(std::move(own_key)),
      versioning(std::move(settings)),
      needs{.shared = {kRoot}, .taken_names = {versions_lock(key)}},
      settled(new_id(volume, kRoot, S_IFREG)),
      added(new_id(volume, kRoot, S_IFREG)) {}

History::History(Edit& edit, const Call& call, const HistoryPlan& plan, std::optional<Name> name)
    : edit_(edit), call_(call), plan_(plan), name_(std::move(name)) {
  share_directory(edit, kRoot);  // Or a bucket that is being removed could gain a marker.
  edit.take_entry(versions_lock(plan.key));
  if (name_) {
    nearest_ = name_->directory;
  } else {
    const Path path = Key::parse(plan.key).value_or(Key()).path;
    Trail trail = resolve(edit.reading(), path.parent(), call.caller.user);
    if (trail.is_directory()) name_ = {trail.id(), path.names.back()};
    if (!S_ISDIR(trail.type())) trail.entries.pop_back();
    nearest_ = trail.id();
  }
  check_access(call.caller.user, share_directory(edit, nearest_), kMaySearch);
  std::optional<Object> file = name_ ? take_object(edit, *name_, false) : std::nullopt;
  if (file && !file->inode.is_file() && !look_up_object(edit.reading(), call.caller, plan.key))
    file.reset();
  std::optional<Object> newest;
  if (std::optional<Version> kept = newest_version(edit.reading(), plan.key))
    newest = read_version(edit.reading(), std::move(*kept));
  latest_ = latest_of(std::move(newest), std::move(file));
}

std::optional<Object> History::find(std::string_view id) const {
  if (latest_ && id_of(latest_->place) == id) return latest_;
  std::optional<Version> kept = kept_as(edit_.reading(), plan_.key, id);
  return kept ? std::optional(read_version(edit_.reading(), std::move(*kept))) : std::nullopt;
}

// The record names the place. Only the kept one has the lock.
Id History::keep(const Inode& file, Record record, Id id) {
  check_key_size(plan_.key);
  record.kept_inode = add_version(edit_, id, plan_.key, record.kept).id;
  record.write(edit_, imitate(edit_, file.id, id));
  record.lock = {};
  record.write(edit_, file);
  return id;
}

void History::settle() {
  if (!latest_ || latest_->is_link) return;
  Object& latest = *latest_;
  if (latest.kept == 0 && latest.is_marker) {
    latest.kept = add_version(edit_, plan_.settled, plan_.key, latest.place).id;
    edit_.change(latest.kept).modified = latest.inode.modified;
  } else if (latest.kept == 0) {
    latest.record.kept = latest.place;
    latest.kept = keep(latest.inode, latest.record, plan_.settled);
  }
  Inode& kept = edit_.change(latest.kept);
  kept.mode = S_IFREG | (latest.inode.mode & ACCESSPERMS);
  kept.uid = latest.inode.uid;
  kept.gid = latest.inode.gid;
}

// While versioning is suspended, it drops the null version to make room.
std::string History::next_place() {
  const std::optional<Version> newest = newest_version(edit_.reading(), plan_.key);
  if (!plan_.versioning.is_suspended()) return place_after(newest, edit_.now_ns(), plan_.added);
  if (std::optional<Version> kept = kept_as(edit_.reading(), plan_.key, kNullVersion)) {
    const Object old = read_version(edit_.reading(), std::move(*kept));
    const bool is_at_path = latest_ && latest_->kept == old.kept;
    if (!is_at_path && !old.is_marker) check_reach(edit_.reading(), call_.caller.user, old);
    old.record.lock.check_removal(edit_.now_ms() / 1000, false);
    drop_nameless(edit_, old.kept);
  }
  return place_after(newest, edit_.now_ns(), std::nullopt);
}

void History::add_file(const Inode& file, Record& record) {
  record.kept = next_place();
  Record own = record;
  if (own.lock.retention.mode.empty())
    own.lock.retention = plan_.versioning.default_retention(edit_.now_ms() / 1000);
  keep(file, std::move(own), plan_.added);
}

void History::remove_file() {
  if (!latest_ || latest_->is_marker || !name_) return;
  check_removing(call_.caller.user, edit_.share(nearest_), latest_->inode);
  remove(edit_, *name_, false);
}

std::string History::add_marker() {
  check_key_size(plan_.key);
  check_adding(call_.caller.user, edit_.share(nearest_));
  settle();
  remove_file();
  const std::string place = next_place();
  add_version(edit_, plan_.added, plan_.key, place).uid = call_.caller.user.uid;
  return id_of(place);
}

void History::restore_newest() {
  std::optional<Version> kept = newest_version(edit_.reading(), plan_.key);
  if (!kept) return;
  Object newest = read_version(edit_.reading(), std::move(*kept));
  if (newest.is_marker) return;
  check_reach(edit_.reading(), call_.caller.user, newest);
  if (!name_) throw NoDirectory(plan_.key, newest.inode);
  check_adding(call_.caller.user, edit_.share(nearest_));
  make(edit_, plan_.added, *name_, {});
  newest.record.lock = {};
  Inode& file = imitate(edit_, newest.kept, plan_.added);
  if (latest_ && latest_->inode.is_file()) file.mode &= latest_->inode.mode;
  newest.record.write(edit_, file);
}

void History::erase(const Object& version) {
  // A file that is not kept goes to the trash, as any user who may remove it could make it.
  if (version.kept != 0) check_reach(edit_.reading(), call_.caller.user, version);
  version.record.lock.check_removal(edit_.now_ms() / 1000,
                                    bypasses_governance(edit_.reading(), call_));
  if (version.is_latest) {
    remove_file();
  } else {
    settle();  // Its id may follow from the one that goes.
  }
  if (version.kept != 0) drop_nameless(edit_, version.kept);
  if (version.is_latest) restore_newest();
}

void History::amend(const Object& version, const std::function<void(Record&)>& change) {
  if (version.is_link) throw not_implemented("a lock on a symbolic link");
  if (version.is_latest) settle();
  const Inode& kept = edit_.take(version.is_latest && latest_ ? latest_->kept : version.kept);
  Record record = Record::read(edit_.reading(), kept);
  change(record);
  record.write(edit_, kept);
  record.lock = {};
  if (version.is_latest) record.write(edit_, version.inode);
}

Object amend_version(const Call& call,
                     const std::function<void(Edit&, const Object&, Record&)>& change) {
  const std::string* id = call.target.find("versionId");
  const std::optional<Key> key = Key::parse(call.target.key);
  if (id != nullptr) check_version_id(*id);
  if (!key) throw no_such_key();
  if (key->is_directory) throw not_implemented("a lock on a directory");
  Object amended;
  call.use([&](const Open& volume) {
    const HistoryPlan plan(*volume, call.target.key, {});
    volume->session().run(plan.needs, [&](Edit& edit) {
      History history(edit, call, plan);
      const std::optional<Object> version = id != nullptr ? history.find(*id) : history.latest();
      if (!version) throw id != nullptr ? no_such_version() : no_such_key();
      if (version->is_marker) throw met_marker(*version, id != nullptr);
      history.amend(*version, [&](Record& record) { change(edit, *version, record); });
      amended = *version;
    });
  });
  return amended;
}

}  // namespace headrace::s3_gateway
