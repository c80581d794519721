#include "volume/store_edits.h"

#include "volume/attributes.h"
#include "volume/contents.h"
#include "volume/snapshot.h"

namespace headrace::volume {
namespace {

// Each means that another has changed a directory on the way.
constexpr unsigned kMostStarts = 32;

Making made_by(const User& user, uint32_t mode) {
  return {.mode = mode, .uid = user.uid, .gid = user.gid};
}

Trail find(const Volume& volume, const Path& path) {
  return volume.tables().get([&](Scope& scope) { return resolve(scope, path); });
}

Trail parent_of(Scope& scope, const Path& path, const User& user) {
  if (path.names.empty()) throw Refusal(EISDIR, "/");
  Trail trail = resolve(scope, path.parent(), user);
  if (!S_ISDIR(trail.type())) throw Refusal(ENOTDIR, trail.text());
  for (const std::string& name : trail.missing) check_name(name);
  check_name(path.names.back());
  if (trail.text().size() + path.names.back().size() >= kLongestPath)
    throw Refusal(ENAMETOOLONG, path.names.back());
  return trail;
}

// Refuses with EAGAIN if the trail is out of date.
Id enter(Edit& edit, Id directory) {
  try {
    return share_directory(edit, directory).id;
  } catch (const Refusal& refusal) {
    throw Refusal(EAGAIN, refusal.what());
  }
}

// Another may have made some of them meanwhile.
Id make_missing(Edit& edit, const Trail& trail, const std::vector<Id>& ids, const Author& author) {
  Id directory = enter(edit, trail.id());
  for (size_t depth = 0; depth < ids.size(); ++depth) {
    const Name name{directory, trail.missing[depth]};
    if (const std::optional<Entry> there = edit.find(name)) {
      check_access(author.user, edit.share(directory), kMaySearch);
      directory = enter(edit, there->inode);
      continue;
    }
    check_adding(author.user, edit.share(directory));
    directory =
        make(edit, ids[depth], name, made_by(author.user, S_IFDIR | author.directory_permissions))
            .id;
    if (author.implies_directories) put_attribute(edit, directory, kImpliedAttribute, "");
  }
  return directory;
}

}  // namespace

void edit_at(Volume& volume, const Path& path, const Needs& needs, const Placing& placing,
             const Author& author) {
  for (unsigned starts = 1;; ++starts) {
    const Trail trail =
        volume.tables().get([&](Scope& scope) { return parent_of(scope, path, author.user); });
    std::vector<Id> ids(trail.missing.size());
    for (Id& id : ids) id = new_id(volume, trail.id(), S_IFDIR);
    const Id file = new_id(volume, ids.empty() ? trail.id() : ids.back(), S_IFREG);
    Needs all = needs;
    all.shared.push_back(trail.id());
    if (ids.empty()) {
      all.taken_names.push_back({trail.id(), path.names.back()});
    } else {
      all.free_names.push_back({trail.id(), trail.missing[0]});
    }
    try {
      volume.session().run(std::move(all), [&](Edit& edit) {
        placing(edit, {make_missing(edit, trail, ids, author), path.names.back()}, file);
      });
      return;
    } catch (const Refusal& refusal) {
      if (refusal.errno_value() != EAGAIN || starts == kMostStarts) throw;
    }
  }
}

Making vacate(Edit& edit, const Name& name, IfExists if_exists, const User& user) {
  Making making = made_by(user, S_IFREG | 0644);
  check_adding(user, edit.share(name.directory));
  const std::optional<Entry> there = edit.take_entry(name);
  if (!there) return making;
  if (if_exists == IfExists::kFail) throw Refusal(EEXIST, name.text);
  const Inode& old = edit.take(there->inode);
  check_removing(user, edit.share(name.directory), old);
  if (old.is_file()) {
    check_access(user, old, kMayWrite);
    making = {.mode = S_IFREG | (old.mode & ACCESSPERMS), .uid = old.uid, .gid = old.gid};
  }
  remove(edit, name, false);
  return making;
}

Id admit_early(Volume& volume, const Path& path, uint64_t bytes, const User& user) {
  Inode directory;
  Usage more;
  volume.tables().read([&](Scope& scope) {
    const Trail trail = parent_of(scope, path, user);
    directory.id = trail.id();
    more = {static_cast<int64_t>(bytes), 0};
    if (bytes == 0) return;
    directory = named_inode(scope, trail.id());
    check_adding(user, directory);
    const auto there = read_entry(scope, {trail.id(), path.names.back()});
    if (!trail.exists() || !there) return;
    if (const Inode old = named_inode(scope, there->inode); old.links == 1)
      more.bytes -= static_cast<int64_t>(old.stored_bytes);
  });
  const QuotaBook& book = volume.session().quotas();
  if (more.bytes > 0 && !(book.knows(directory.quota) && book.has_room(directory.quota, more))) {
    volume.session().run({},
                         [&](Edit& edit) { edit.admit(directory.quota, more, path.names.back()); });
  }
  return directory.id;
}

void make_directories(Volume& volume, const Path& path) {
  if (find(volume, path).is_directory()) return;
  const Id id = new_id(volume, kRoot, S_IFDIR);
  edit_at(volume, path, {}, [&](Edit& edit, const Name& name, Id /*file*/) {
    const std::optional<Entry> there = edit.take_entry(name);
    if (!there || !S_ISDIR(there->type)) make(edit, id, name, made_by(User::own(), S_IFDIR | 0755));
  });
}

bool move_path(Volume& volume, const Path& from, const Path& to) {
  if (from.names.empty()) throw Refusal(EBUSY, "/");
  const Trail directory = find(volume, from.parent());
  if (!directory.is_directory()) throw Refusal(ENOENT, from.names.back());
  const Name old{directory.id(), from.names.back()};
  try {
    edit_at(volume, to, {.shared = {old.directory}, .taken_names = {old}},
            [&](Edit& edit, const Name& name, Id /*file*/) {
              rename(edit, old, name, Renaming::kReplace);
            });
    return true;
  } catch (const Refusal& refusal) {
    if (refusal.errno_value() == EXDEV) return false;
    throw;
  }
}

bool clone_path(Volume& volume, const Path& from, const std::string& version, const Path& to) {
  const Trail source = find(volume, from);
  if (!source.exists() || !S_ISREG(source.type())) return false;
  try {
    edit_at(volume, to, {.taken = {source.id()}}, [&](Edit& edit, const Name& name, Id file) {
      if (version_of(edit.take(source.id())) != version) throw Refusal(ESTALE, name.text);
      make(edit, file, name, vacate(edit, name, IfExists::kReplace));
      clone(edit, source.id(), {0, kLargestFileBytes}, file, 0);
    });
    return true;
  } catch (const Refusal& refusal) {
    if (refusal.errno_value() == ESTALE) return false;
    throw;
  }
}

std::vector<std::exception_ptr> remove_paths(Volume& volume, const std::vector<Path>& paths) {
  std::map<std::vector<std::string>, Trail> parents;
  volume.tables().read([&](Scope& scope) {
    parents.clear();
    for (const Path& path : paths) {
      if (path.names.empty()) throw Refusal(EBUSY, "/");
      const Path parent = path.parent();
      if (!parents.contains(parent.names)) parents[parent.names] = resolve(scope, parent);
    }
  });
  std::vector<Job> jobs;
  std::vector<size_t> numbers;
  for (size_t number = 0; number < paths.size(); ++number) {
    const Trail& parent = parents.at(paths[number].parent().names);
    if (!parent.is_directory()) continue;
    const Name name{parent.id(), paths[number].names.back()};
    numbers.push_back(number);
    jobs.push_back({{.shared = {name.directory}, .taken_names = {name}}, [name](Edit& edit) {
                      if (const auto entry = edit.take_entry(name))
                        remove(edit, name, S_ISDIR(entry->type));
                    }});
  }
  if (!jobs.empty()) volume.session().run_all(jobs);
  std::vector<std::exception_ptr> failures(paths.size());
  for (size_t job = 0; job < jobs.size(); ++job) failures[numbers[job]] = jobs[job].failure;
  return failures;
}

}  // namespace headrace::volume
