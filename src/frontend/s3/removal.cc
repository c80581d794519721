// Deleted objects go to the volume's trash, like any removed file. Deleted versions do not.
#include <deque>
#include <ranges>

#include "frontend/s3/conditions.h"
#include "frontend/s3/history.h"
#include "frontend/s3/operations.h"
#include "store/s3/encoding.h"
#include "volume/attributes.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

constexpr size_t kMostKeys = 1000;

struct Removal {
  std::string key;
  // Conditions, which are empty if there are none.
  std::string etag;
  std::string size;
  std::string modified;

  std::string version;

  std::string marker;  // The id of the delete marker that it has added or deleted.
  std::exception_ptr failure;
};

void check_conditions(const Removal& removal, const Object& object) {
  if (!removal.etag.empty() && !matches_etag(removal.etag, object.record.etag))
    throw precondition_failed("If-Match");
  if (!removal.size.empty() && s3::parse_number(removal.size) != object.size())
    throw precondition_failed("on the size");
  if (removal.modified.empty()) return;
  auto time = s3::parse_http_date(removal.modified);
  if (!time) time = s3::parse_iso_date(removal.modified);
  if (!time || *time / 1000 != object.inode.modified.seconds)
    throw precondition_failed("on the time of the last change");
}

void remove_object(Edit& edit, const Call& call, const Removal& removal, const Key& key,
                   const Name& name) {
  const std::optional<Object> object = take_object(edit, name, key.is_directory);
  if (!object) return;
  check_removing(call.caller.user, edit.share(name.directory), object->inode);
  check_conditions(removal, *object);
  if (key.is_directory && !edit.is_empty(object->inode.id)) {
    drop_attribute(edit, object->inode.id, kRecordAttribute);
    put_attribute(edit, object->inode.id, kImpliedAttribute, "");
    return;
  }
  call.caller.allow_removing(call.target.bucket, key.text(), object->inode);
  remove(edit, name, key.is_directory);
}

void remove_version(History& history, Removal& removal) {
  const bool has_id = !removal.version.empty();
  const std::optional<Object> object = has_id ? history.find(removal.version) : history.latest();
  if (object) check_conditions(removal, *object);
  removal.marker.clear();
  if (!has_id) {
    const bool has_conditions =
        !removal.etag.empty() || !removal.size.empty() || !removal.modified.empty();
    if (!has_conditions || (object && !object->is_marker)) removal.marker = history.add_marker();
  } else if (object) {
    history.erase(*object);
    if (object->is_marker) removal.marker = removal.version;
  }
}

// Who makes the directories, if the failure was for lack of them.
std::optional<User> maker_after(const std::exception_ptr& failure, const User& user) {
  try {
    if (failure) std::rethrow_exception(failure);
    return std::nullopt;
  } catch (const NoDirectory& lack) {
    return user.is_root() ? User{.uid = lack.uid, .gid = lack.gid, .is_trusted = true} : user;
  } catch (const Refusal& refusal) {
    const bool has_gone = refusal.errno_value() == ENOENT || refusal.errno_value() == ESTALE;
    return has_gone ? std::optional(user) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

// Those that need their directories made again are tried once more, each by itself.
void remove_versions(const Call& call, Volume& volume, const Versioning& versioning,
                     const std::vector<std::pair<Removal*, Key>>& removals) {
  std::deque<HistoryPlan> plans;
  std::vector<Job> jobs;
  jobs.reserve(removals.size());
  for (const auto& one : removals) {
    const HistoryPlan& plan = plans.emplace_back(volume, one.first->key, versioning);
    jobs.push_back({plan.needs, [&](Edit& edit) {
                      History history(edit, call, plan);
                      plan.versioning.confirm(edit);
                      remove_version(history, *one.first);
                    }});
  }
  if (!jobs.empty()) volume.session().run_all(jobs);
  for (size_t number = 0; number < jobs.size(); ++number) {
    Removal& removal = *removals[number].first;
    const auto placing = [&](Edit& edit, const Name& name, Id /*file*/) {
      History history(edit, call, plans[number], name);
      versioning.confirm(edit);
      remove_version(history, removal);
    };
    removal.failure = jobs[number].failure;
    const std::optional<User> maker = maker_after(removal.failure, call.caller.user);
    if (!maker) continue;
    try {
      edit_at(volume, removals[number].second.path, plans[number].needs, placing,
              {.user = *maker, .implies_directories = true});
      removal.failure = nullptr;
    } catch (const Refusal&) {
      removal.failure = std::current_exception();
    }
  }
}

// It is a step of its own, or each removal would have to shut out the directory's other writers.
void prune(const Call& call, Volume& volume, Path path) {
  const auto is_spent = [](Scope& scope, Id id) {
    return read_entries(scope, id, "", 1).empty() && read_attribute(scope, id, kImpliedAttribute);
  };
  for (; !path.names.empty(); path = path.parent()) {
    if (!call.caller.is_allowed(call.target.bucket, Key{path}.text(), Right::kWrite)) return;
    const std::optional<Name> name = volume.tables().get([&](Scope& scope) -> std::optional<Name> {
      Trail trail = resolve(scope, path);
      if (!trail.is_directory() || !is_spent(scope, trail.id())) return std::nullopt;
      trail.entries.pop_back();
      return Name{trail.id(), path.names.back()};
    });
    if (!name) return;
    try {
      volume.session().run({.shared = {name->directory}, .taken_names = {*name}}, [&](Edit& edit) {
        const std::optional<Entry> entry = edit.take_entry(*name);
        if (!entry) return;
        const Inode& directory = edit.take(entry->inode);
        check_removing(call.caller.user, edit.share(name->directory), directory);
        const bool is_looked_after =
            directory.quota == directory.id ||
            (directory.mode & ACCESSPERMS) != Author().directory_permissions;
        if (is_looked_after || !is_spent(edit.reading(), directory.id))
          throw Refusal(ENOTEMPTY, name->text);
        remove(edit, *name, true);
      });
    } catch (const Refusal&) {
      return;
    }
  }
}

void try_removing(const Call& call, Volume& volume, std::span<Removal* const> removals) {
  std::map<std::vector<std::string>, Trail> parents;
  std::vector<Job> jobs;
  std::vector<Removal*> owners;
  Versioning versioning;
  std::vector<std::pair<Removal*, Key>> versioned;
  const auto add_job = [&](Scope& scope, Removal& removal) {
    allow_key(call.caller, call.target.bucket, removal.key, Right::kWrite);
    if (!removal.version.empty()) check_version_id(removal.version);
    const std::optional<Key> key = Key::parse(removal.key);
    if (!key) return;
    const Path parent = key->path.parent();
    if (!parents.contains(parent.names))
      parents.emplace(parent.names, resolve(scope, parent, call.caller.user));
    if (!versioning.is_off() && !key->is_directory) {
      versioned.emplace_back(&removal, *key);
      return;
    }
    const Trail& trail = parents.at(parent.names);
    if (!trail.is_directory() || (!removal.version.empty() && removal.version != kNullVersion))
      return;
    if (!call.caller.user.is_root())
      check_access(call.caller.user, named_inode(scope, trail.id()), kMaySearch);
    const Name name{trail.id(), key->path.names.back()};
    owners.push_back(&removal);
    jobs.push_back({{.shared = {name.directory}, .taken_names = {name}},
                    [&call, &removal, &versioning, key = *key, name](Edit& edit) {
                      edit.take_entry(name);
                      versioning.confirm(edit);
                      remove_object(edit, call, removal, key, name);
                    }});
  };
  volume.tables().read([&](Scope& scope) {
    named_inode(scope, kRoot);
    parents.clear();
    jobs.clear();
    owners.clear();
    versioned.clear();
    versioning = Versioning::read(scope);
    for (Removal* removal : removals) {
      try {
        removal->failure = nullptr;
        add_job(scope, *removal);
      } catch (const Refusal&) {
        removal->failure = std::current_exception();
      }
    }
  });
  remove_versions(call, volume, versioning, versioned);
  if (!jobs.empty()) volume.session().run_all(jobs);
  for (size_t number = 0; number < jobs.size(); ++number)
    owners[number]->failure = jobs[number].failure;
  for (const auto& [names, trail] : std::views::reverse(parents))
    prune(call, volume, {names, false});
}

bool is_outdated(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
    return false;
  } catch (const Outdated&) {
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

// Each gets its own failure.
void remove_all(const Call& call, Volume& volume, std::span<Removal> removals) {
  std::vector<Removal*> left;
  for (Removal& removal : removals) left.push_back(&removal);
  while (!left.empty()) {
    check_interrupt();
    try_removing(call, volume, left);
    std::erase_if(left, [](const Removal* removal) { return !is_outdated(removal->failure); });
  }
}

}  // namespace

Reply delete_object(const Call& call) {
  allow_key(call.caller, call.target.bucket, call.target.key, Right::kWrite);
  if (call.has_header("if-none-match")) throw not_implemented("If-None-Match on a delete");
  if (call.has_header("if-match") && call.header("if-match").empty())
    throw precondition_failed("If-Match");
  Removal removal{call.target.key, std::string(call.header("if-match")),
                  std::string(call.header("x-amz-if-match-size")),
                  std::string(call.header("x-amz-if-match-last-modified-time")),
                  call.target.text("versionId")};
  if (call.target.has("versionId")) check_version_id(removal.version);
  call.use([&](const Open& volume) { remove_all(call, *volume, {&removal, 1}); });
  if (removal.failure) std::rethrow_exception(removal.failure);
  Reply reply{.status = 204};
  if (!removal.marker.empty()) reply.headers.emplace_back("x-amz-delete-marker", "true");
  if (const std::string& id = removal.marker.empty() ? removal.version : removal.marker;
      !id.empty())
    reply.headers.emplace_back("x-amz-version-id", id);
  return reply;
}

Reply delete_objects(const Call& call) {
  if (!call.caller.has_business_in(call.target.bucket))
    call.caller.allow(call.target.bucket, "", Right::kWrite);
  const s3::Xml asked = parse_document(call.body, "Delete");
  std::vector<Removal> removals;
  for (const s3::Xml& one : asked.children("Object"))
    removals.push_back(
        {one["Key"], one["ETag"], one["Size"], one["LastModifiedTime"], one["VersionId"]});
  if (removals.empty() || removals.size() > kMostKeys) throw malformed_xml();
  call.use([&](const Open& volume) { remove_all(call, *volume, removals); });
  Document document("DeleteResult");
  for (const Removal& removal : removals) {
    if (!removal.failure && asked["Quiet"] == "true") continue;
    document.open(removal.failure ? "Error" : "Deleted")
        .add("Key", removal.key)
        .add_unless_empty("VersionId", removal.version);
    if (removal.failure) {
      const Fault fault = fault_of(removal.failure);
      document.add("Code", fault.name()).add("Message", fault.what());
    } else if (!removal.marker.empty()) {
      document.add("DeleteMarker", true).add("DeleteMarkerVersionId", removal.marker);
    }
    document.close();
  }
  return document.reply();
}

}  // namespace headrace::s3_gateway
