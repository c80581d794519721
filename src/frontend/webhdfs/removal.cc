// A tree goes as with `rm -r`: from the bottom, in many commits, into the volume's trash.
#include <algorithm>

#include "frontend/webhdfs/operations.h"
#include "volume/user_edits.h"

namespace headrace::hdfs_gateway {
namespace {

using namespace volume;

constexpr size_t kEntriesAtOnce = 1000;

struct Step {
  Name name;
  Id inode = 0;
};

// From the top of the tree down to a directory in it.
using Way = std::vector<Step>;

bool has_failed(const std::exception_ptr& failure, int number) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const Refusal& refusal) {
    if (refusal.errno_value() != ENOENT && refusal.errno_value() != number) throw;
    return refusal.errno_value() == number;
  }
  return false;
}

bool is_there(Edit& edit, const Step& step) {
  share_directory(edit, step.name.directory);
  const std::optional<Entry> entry = edit.take_entry(step.name);
  return entry && entry->inode == step.inode;
}

// It leaves alone what has been moved away meanwhile, and whatever else has come to have its name.
Job job_to_remove(const User& user, const Way& way, const Step& last) {
  return {{.shared = {last.name.directory}, .taken_names = {last.name}},
          [&user, &way, last](Edit& edit) {
            if (std::ranges::all_of(way, std::bind_front(is_there, std::ref(edit))) &&
                is_there(edit, last))
              remove_as(edit, user, last.name, edit.take(last.inode).is_directory());
          }};
}

// False if it is a directory that is not empty.
bool remove_one(Volume& volume, const User& user, const Way& way, const Step& last) {
  Job job = job_to_remove(user, way, last);
  volume.session().run_all({&job, 1});
  return !has_failed(job.failure, ENOTEMPTY);
}

// Of the way's last directory, once it has been cut short to what is still in its place.
std::vector<Entry> entries_at(Scope& scope, const User& user, Way& way) {
  const auto has_left = [&](const Step& step) {
    return read_entry(scope, step.name).value_or(Entry()).inode != step.inode;
  };
  const auto first = std::ranges::find_if(way, has_left);
  if (first == way.begin() && read_inode(scope, first->inode).value_or(Inode()).links > 0)
    throw Fault(Thrown::kIo, "{} was renamed while it was being deleted.", first->name.text);
  way.erase(first, way.end());
  if (way.empty()) return {};
  check_access(user, named_inode(scope, way.back().inode), kMayRead | kMayWrite | kMaySearch);
  return read_entries(scope, way.back().inode, "", kEntriesAtOnce);
}

// Up to the first directory that is not empty, which it returns. One that is empty goes at once.
std::optional<Step> remove_entries(Volume& volume, const User& user, const Way& way,
                                   const std::vector<Entry>& entries) {
  std::vector<Job> jobs;
  Step last;
  for (const Entry& entry : entries) {
    last = {{way.back().inode, entry.name}, entry.inode};
    jobs.push_back(job_to_remove(user, way, last));
    if (S_ISDIR(entry.type)) break;
  }
  volume.session().run_all(jobs);
  bool is_full = false;
  for (const Job& job : jobs) is_full = has_failed(job.failure, ENOTEMPTY);
  return is_full ? std::optional(last) : std::nullopt;
}

void remove_tree(Volume& volume, const User& user, const Step& top) {
  for (Way way{top}; !way.empty(); check_interrupt()) {
    const std::vector<Entry> entries =
        volume.tables().get([&](Scope& scope) { return entries_at(scope, user, way); });
    if (!entries.empty()) {
      if (const auto inner = remove_entries(volume, user, way, entries)) way.push_back(*inner);
    } else if (!way.empty() && remove_one(volume, user, {way.begin(), way.end() - 1}, way.back())) {
      way.pop_back();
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
  if (remove_one(volume, call.caller.user, {}, {*name, trail.id()})) return true;
  if (!is_recursive)
    throw Fault(Thrown::kNotEmpty, "`{} is non empty': Directory is not empty",
                call.location.shown());
  allow_tree(call.caller, volume.name(), trail.text());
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
