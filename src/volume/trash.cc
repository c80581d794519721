#include "volume/trash.h"

#include <algorithm>

#include "base/text.h"

namespace headrace::volume {
namespace {

constexpr size_t kPage = 512;
constexpr size_t kNamesAtOnce = 96;
// Of one name in one range, so many directories are searched for a path.
constexpr size_t kMostNamesakes = 4096;

bool is_later(const Inode& one, const Inode& other) {
  return std::tie(one.removed_ms, one.changed_ns) > std::tie(other.removed_ms, other.changed_ns);
}

// The last first. A child may be in any range.
std::vector<Inode> removed_as(Scope& scope, const Name& name, size_t most) {
  const std::string query = std::string(kSelectInodes) +
                            " WHERE removed_ms > 0 AND parent = $1 AND name = $2 "
                            "ORDER BY removed_ms DESC, changed_ns DESC LIMIT $3";
  std::vector<Inode> found;
  for (const Range& range : scope.tables().ranges()) {
    for (const db::Row& row :
         scope.range(range.number).query(query, {name.directory, db::Bytes{name.text}, most})) {
      found.push_back(inode_of(row));
    }
  }
  std::ranges::sort(found, is_later);
  return found;
}

// Each directory on the way may be one that exists or any that had its name.
std::optional<Inode> last_removed_at(Scope& scope, const std::vector<std::string>& names) {
  std::vector<Id> directories = {kRoot};
  for (size_t depth = 0; depth + 1 < names.size(); ++depth) {
    for (const Id directory : std::exchange(directories, {})) {
      if (const auto entry = read_entry(scope, {directory, names[depth]}))
        directories.push_back(entry->inode);
      for (const Inode& inode : removed_as(scope, {directory, names[depth]}, kMostNamesakes)) {
        if (inode.is_directory()) directories.push_back(inode.id);
      }
    }
  }
  std::optional<Inode> last;
  for (const Id directory : directories) {
    for (const Inode& inode : removed_as(scope, {directory, names.back()}, 1)) {
      if (!last || is_later(inode, *last)) last = inode;
    }
  }
  return last;
}

void bring_back(Edit& edit, Id id, const Name& name) {
  const Id quota = share_directory(edit, name.directory).quota;
  if (edit.find(name)) throw Refusal(EEXIST, name.text);
  const Inode& found = edit.take(id);
  if (found.removed_ms == 0 || found.parent == 0) throw Refusal(ESTALE, name.text);
  const Usage usage{static_cast<int64_t>(found.stored_bytes), 1};
  edit.admit(quota, usage, name.text);
  Inode& inode = edit.change(id);
  inode.links = inode.is_directory() ? 2 : 1;
  inode.removed_ms = 0;
  inode.changed_ns = edit.now_ns();
  inode.quota = quota;
  inode.parent = name.directory;
  inode.name = name.text;
  edit.charge(inode, usage);
  edit.put_entry(name, inode);
}

Job job_for(Id id, const Name& name) {
  return {{.shared = {name.directory}, .taken = {id}, .free_names = {name}},
          [id, name](Edit& edit) { bring_back(edit, id, name); }};
}

// False if the name has been taken, or the inode has been restored or purged.
bool has_succeeded(const Job& job) {
  try {
    if (job.failure) std::rethrow_exception(job.failure);
    return true;
  } catch (const Refusal& refusal) {
    if (refusal.errno_value() != EEXIST && refusal.errno_value() != ESTALE) throw;
    return false;
  }
}

// The last of each of the next names.
std::vector<Inode> removed_in(Scope& scope, Id directory, const std::string& after) {
  std::set<std::string> names;
  for (const Range& range : scope.tables().ranges()) {
    for (const db::Row& row :
         scope.range(range.number)
             .query("SELECT DISTINCT name FROM @inodes WHERE removed_ms > 0 AND parent = $1 "
                    "AND name > $2 ORDER BY name LIMIT $3",
                    {directory, db::Bytes{after}, kNamesAtOnce})) {
      names.insert(row.text(0));
    }
  }
  std::vector<Inode> found;
  for (auto name = names.begin(); name != names.end() && found.size() < kNamesAtOnce; ++name)
    found.push_back(removed_as(scope, {directory, *name}, 1).at(0));
  return found;
}

void refill(Volume& volume, Id directory, Restored& restored) {
  for (std::string after;;) {
    const std::vector<Inode> page =
        volume.tables().get([&](Scope& scope) { return removed_in(scope, directory, after); });
    if (page.empty()) return;
    after = page.back().name;
    std::vector<Job> jobs;
    jobs.reserve(page.size());
    for (const Inode& inode : page) jobs.push_back(job_for(inode.id, {directory, inode.name}));
    volume.session().run_all(jobs);
    for (size_t index = 0; index < jobs.size(); ++index) {
      if (!has_succeeded(jobs[index])) continue;
      ++restored.inodes;
      restored.bytes += page[index].stored_bytes;
    }
  }
}

// Returns the last directory. One that is absent is restored from `former`, or else made.
Id provide_parents(Volume& volume, const std::vector<std::string>& names,
                   const std::vector<Id>& former, Restored& restored) {
  Id directory = kRoot;
  for (size_t depth = 0; depth + 1 < names.size(); ++depth) {
    const Name name{directory, names[depth]};
    if (depth < former.size() && !lookup(volume, name)) {
      Job job = job_for(former[depth], name);
      volume.session().run_all({&job, 1});
      restored.inodes += has_succeeded(job) ? 1 : 0;
    }
    directory = find_or_make_directory(volume, name).id;
  }
  return directory;
}

}  // namespace

void list_trash(const Volume& volume, std::string_view path,
                const std::function<void(const Spot&)>& visit) {
  const std::string query = std::string(kSelectInodes) +
                            " WHERE (removed_ms, id) > ($1, $2) AND removed_ms > 0 "
                            "ORDER BY removed_ms, id LIMIT $3";
  std::string top;
  for (const std::string& name : names_in(path)) top = joined_path(top, name);
  for (const Range& range : volume.tables().ranges()) {
    for (Inode after; true;) {
      check_interrupt();
      std::vector<Inode> page;
      const std::vector<Spot> found = volume.tables().get([&](Scope& scope) {
        page.clear();
        std::set<Id> parents;
        for (const db::Row& row :
             scope.range(range.number).query(query, {after.removed_ms, after.id, kPage})) {
          parents.insert(page.emplace_back(inode_of(row)).parent);
        }
        Ancestry ancestry(scope);
        ancestry.fetch(parents);
        std::vector<Spot> spots;
        for (const Inode& inode : page) {
          const std::optional<std::string> was = ancestry.path_of(inode);
          if (was && is_at_or_below(*was, top)) spots.push_back({inode, *was});
        }
        return spots;
      });
      std::ranges::for_each(found, visit);
      if (page.size() < kPage) break;
      after = page.back();
    }
  }
}

Restored restore(Volume& volume, std::string_view path, const std::optional<std::string>& to) {
  const std::vector<std::string> names = names_in(path);
  const std::vector<std::string> new_names = to ? names_in(*to) : names;
  const auto shown = [&](std::string_view one) {
    return printable(joined_path(volume.name(), one.substr(one.starts_with('/') ? 1 : 0)));
  };
  constexpr std::string_view kContentsHint =
      "--contents restores what was removed in a directory that exists";
  std::vector<Id> former;
  const std::optional<Inode> inode = volume.tables().get([&](Scope& scope) {
    std::optional<Inode> last = names.empty() ? std::nullopt : last_removed_at(scope, names);
    former.clear();
    Ancestry ancestry(scope);
    for (const Inode* above = last && !to ? ancestry.find(last->parent) : nullptr;
         above != nullptr && former.size() + 1 < names.size();
         above = ancestry.find(above->parent)) {
      former.insert(former.begin(), above->id);
    }
    return last;
  });
  if (!inode) {
    throw Error(Code::kNotFound, "{}: is not in the trash", shown(path))
        .with_hint(fmt::format("`headrace volume trash` lists it, and {}", kContentsHint));
  }
  Restored restored;
  Job job;
  if (!new_names.empty()) {
    job = job_for(inode->id,
                  {provide_parents(volume, new_names, former, restored), new_names.back()});
    volume.session().run_all({&job, 1});
  }
  if (new_names.empty() || !has_succeeded(job)) {
    throw Error(Code::kExists, "{}: exists, or has just left the trash", shown(to ? *to : path))
        .with_hint(fmt::format("--to gives another path, and {}", kContentsHint));
  }
  const Restored below = restore_contents(volume, {*inode});
  return {restored.inodes + 1 + below.inodes, inode->stored_bytes + below.bytes};
}

Restored restore_contents(Volume& volume, const Spot& directory) {
  Restored restored;
  walk_directories(volume.tables(), directory, [&](const Spot& spot) {
    if (spot.inode.is_directory()) refill(volume, spot.inode.id, restored);
    return spot.inode.is_directory();
  });
  volume.session().run({}, [](Edit&) {}, true);
  return restored;
}

}  // namespace headrace::volume
