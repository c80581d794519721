#include "frontend/s3/placing.h"

#include "frontend/s3/conditions.h"
#include "frontend/s3/history.h"
#include "volume/attributes.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

Inode& mark_directory(Edit& edit, const Name& name, Id id, const User& user) {
  const std::optional<Entry> there = edit.take_entry(name);
  if (!there) {
    check_adding(user, edit.share(name.directory));
    return make(edit, id, name, {.mode = S_IFDIR | 0755, .uid = user.uid, .gid = user.gid});
  }
  if (!S_ISDIR(there->type)) throw Refusal(ENOTDIR, name.text);
  check_adding(user, edit.take(there->inode));
  drop_attribute(edit, there->inode, kImpliedAttribute);
  Inode& directory = edit.change(there->inode);
  directory.modified = Time::from_ns(directory.changed_ns = edit.now_ns());
  return directory;
}

void check_conditions(Edit& edit, const Call& call, const Key& key, const Name& name) {
  if (!call.has_header("if-match") && !call.has_header("if-none-match")) return;
  check_adding(call.caller.user, edit.share(name.directory));
  const std::optional<Object> old = take_object(edit, name, key.is_directory);
  check_write_conditions(call.request.headers, old ? &old->record : nullptr);
}

Inode try_putting(const Call& call, Volume& volume, const Key& key, Needs needs, Record& record,
                  const MakeFile& make_file) {
  const User& user = call.caller.user;
  const Id directory = key.is_directory ? new_id(volume, kRoot, S_IFDIR) : 0;
  const Versioning versioning = volume.tables().get(Versioning::read);
  if (record.lock.is_set()) versioning.check_lock();
  if (record.lock.is_set() && key.is_directory) throw not_implemented("a lock on a directory");
  std::optional<HistoryPlan> plan;
  if (!versioning.is_off() && !key.is_directory) {
    plan.emplace(volume, call.target.key, versioning);
    needs.shared.push_back(kRoot);
    needs.taken_names.push_back(versions_lock(plan->key));
  }
  Inode made;
  const auto placing = [&](Edit& edit, const Name& name, Id id) {
    edit.take_entry(name);
    versioning.confirm(edit);
    check_conditions(edit, call, key, name);
    std::optional<History> history;
    if (plan) history.emplace(edit, call, *plan, name).settle();
    made = key.is_directory
               ? mark_directory(edit, name, directory, user)
               : make_file(edit, id, name, vacate(edit, name, IfExists::kReplace, user));
    if (history) {
      history->add_file(made, record);
    } else {
      record.write(edit, made);
    }
  };
  edit_at(volume, key.path, needs, placing, {.user = user, .implies_directories = true});
  return made;
}

}  // namespace

Inode put_object(const Call& call, Volume& volume, const Key& key, const Needs& needs,
                 Record& record, const MakeFile& make_file) {
  while (true) {
    try {
      return try_putting(call, volume, key, needs, record, make_file);
    } catch (const Outdated&) {
      check_interrupt();
    }
  }
}

}  // namespace headrace::s3_gateway
