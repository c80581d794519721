// A tree goes as with `rm -r`: from the bottom, in many commits, into the volume's trash.
#include "frontend/webhdfs/operations.h"
#include "volume/user_edits.h"

namespace headrace::hdfs_gateway {
namespace {

using namespace volume;

constexpr size_t kEntriesAtOnce = 1000;

struct Level {
  Name name;
  Id directory = 0;
};

bool has_failed(const std::exception_ptr& failure, int number) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const Refusal& refusal) {
    if (refusal.errno_value() != ENOENT && refusal.errno_value() != number) throw;
    return refusal.errno_value() == number;
  }
  return false;
}

// It leaves alone whatever else has come to have the name.
Job job_to_remove(const User& user, const Name& name, Id id) {
  return {{.shared = {name.directory}, .taken_names = {name}}, [&user, name, id](Edit& edit) {
            share_directory(edit, name.directory);
            const std::optional<Entry> entry = edit.take_entry(name);
            if (entry && entry->inode == id) remove_as(edit, user, name, S_ISDIR(entry->type));
          }};
}

// False if it is a directory that is not empty.
bool remove_one(Volume& volume, const User& user, const Name& name, Id id) {
  Job job = job_to_remove(user, name, id);
  volume.session().run_all({&job, 1});
  return !has_failed(job.failure, ENOTEMPTY);
}

// None if it has been moved away.
std::optional<std::vector<Entry>> entries_in(Scope& scope, const User& user, const Level& level) {
  const std::optional<Entry> entry = read_entry(scope, level.name);
  if (!entry || entry->inode != level.directory) return std::nullopt;
  check_access(user, named_inode(scope, level.directory), kMayRead | kMayWrite | kMaySearch);
  return read_entries(scope, level.directory, "", kEntriesAtOnce);
}

void remove_tree(Volume& volume, const User& user, const Level& top) {
  for (std::vector<Level> levels{top}; !levels.empty(); check_interrupt()) {
    const Level level = levels.back();
    const auto entries =
        volume.tables().get([&](Scope& scope) { return entries_in(scope, user, level); });
    if (!entries || entries->empty()) {
      if (!entries || remove_one(volume, user, level.name, level.directory)) levels.pop_back();
      continue;
    }
    std::vector<Job> jobs;
    for (const Entry& entry : *entries)
      jobs.push_back(job_to_remove(user, {level.directory, entry.name}, entry.inode));
    volume.session().run_all(jobs);
    for (size_t number = 0; number < jobs.size(); ++number) {
      const Entry& entry = (*entries)[number];
      if (has_failed(jobs[number].failure, ENOTEMPTY))
        levels.push_back({{level.directory, entry.name}, entry.inode});
    }
  }
}

bool remove_location(const Call& call, Volume& volume, bool is_recursive) {
  const Trail trail = volume.tables().get([&](Scope& scope) {
    Trail found = reach(scope, call.caller, call.location, Right::kWrite, Last::kKeep);
    if (found.exists())
      call.caller.allow_removing(volume.name(), found.text(), named_inode(scope, found.id()));
    return found;
  });
  const std::optional<Name> name = last_name(trail);
  if (!name || !trail.exists()) return false;
  if (remove_one(volume, call.caller.user, *name, trail.id())) return true;
  if (!is_recursive)
    throw Fault(Thrown::kNotEmpty, "`{} is non empty': Directory is not empty",
                call.location.shown());
  remove_tree(volume, call.caller.user, {*name, trail.id()});
  return true;
}

}  // namespace

Reply delete_path(const Call& call) {
  const bool is_recursive = call.flag("recursive");
  bool is_removed = false;
  try {
    if (!call.location.names.empty())
      call.use(
          [&](const Open& volume) { is_removed = remove_location(call, *volume, is_recursive); });
  } catch (const gateway::NoSuchVolume&) {
    is_removed = false;
  }
  return boolean_reply(is_removed);
}

}  // namespace headrace::hdfs_gateway
