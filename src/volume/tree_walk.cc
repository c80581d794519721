#include "volume/tree_walk.h"

#include <unistd.h>

#include <algorithm>

#include "volume/paths.h"

namespace headrace::volume {
namespace {

constexpr size_t kPage = 1024;

struct Cursor {
  Id directory = 0;
  std::string after;
  bool is_done = false;
};

std::vector<Listed> next_page(const Tables& tables, Cursor& cursor, bool wants_files) {
  check_interrupt();
  std::vector<Entry> entries;
  std::map<Id, Inode> inodes;
  tables.read([&](Scope& scope) {
    entries = read_entries(scope, cursor.directory, cursor.after, kPage);
    std::set<Id> ids;
    for (const Entry& entry : entries) {
      if (wants_files || S_ISDIR(entry.type)) ids.insert(entry.inode);
    }
    inodes = read_inodes(scope, ids);
  });
  cursor.is_done = entries.size() < kPage;
  if (!entries.empty()) cursor.after = entries.back().name;
  std::vector<Listed> page;
  for (Entry& entry : entries) {
    if (const auto found = inodes.find(entry.inode); found != inodes.end())
      page.push_back({std::move(entry.name), found->second});
  }
  return page;
}

}  // namespace

std::vector<std::string> names_in(std::string_view path) {
  std::vector<std::string> names = Path::parse(path).names;
  std::ranges::for_each(names, check_name);
  return names;
}

std::string joined_path(std::string_view directory, std::string_view below) {
  return fmt::format("{}{}{}", directory, directory.empty() || below.empty() ? "" : "/", below);
}

bool is_at_or_below(std::string_view path, std::string_view top) {
  return top.empty() || path == top || (path.starts_with(top) && path[top.size()] == '/');
}

Spot find_spot(Volume& volume, std::string_view path) {
  Spot spot{stat(volume, kRoot)};
  for (const std::string& name : names_in(path)) {
    if (!spot.inode.is_directory()) throw Refusal(ENOTDIR, joined_path(volume.name(), spot.path));
    spot.path = joined_path(spot.path, name);
    std::optional<Inode> found = lookup(volume, {spot.inode.id, name});
    if (!found) throw Refusal(ENOENT, joined_path(volume.name(), spot.path));
    spot.inode = std::move(*found);
  }
  return spot;
}

Spot find_directory(Volume& volume, std::string_view path) {
  Spot spot = find_spot(volume, path);
  if (!spot.inode.is_directory()) throw Refusal(ENOTDIR, joined_path(volume.name(), spot.path));
  return spot;
}

Inode find_or_make_directory(Volume& volume, const Name& name) {
  for (;;) {
    if (std::optional<Inode> found = lookup(volume, name)) {
      if (!found->is_directory()) throw Refusal(ENOTDIR, name.text);
      return std::move(*found);
    }
    try {
      return make(volume, name, {.mode = S_IFDIR | 0755, .uid = ::geteuid(), .gid = ::getegid()});
    } catch (const Refusal& refusal) {
      if (refusal.errno_value() != EEXIST) throw;
    }
  }
}

void walk_directories(const Tables& tables, const Spot& top,
                      const std::function<bool(const Spot&)>& visit) {
  struct Level {
    Cursor cursor;
    std::string path;
    std::vector<Listed> waiting;  // The next is the last.
  };
  std::vector<Level> levels;
  if (visit(top)) levels.push_back({{top.inode.id}, top.path});
  while (!levels.empty()) {
    Level& level = levels.back();
    if (level.waiting.empty() && level.cursor.is_done) {
      levels.pop_back();
    } else if (level.waiting.empty()) {
      level.waiting = next_page(tables, level.cursor, false);
      std::ranges::reverse(level.waiting);
    } else {
      const Spot next{level.waiting.back().inode,
                      joined_path(level.path, level.waiting.back().name)};
      level.waiting.pop_back();
      // Damaged rows cannot lead it in a circle.
      const bool is_child = next.inode.is_directory() && next.inode.id != top.inode.id &&
                            next.inode.parent == level.cursor.directory;
      if (is_child && visit(next)) levels.push_back({{next.inode.id}, next.path});
    }
  }
}

void for_each_page(const Tables& tables, Id directory,
                   const std::function<void(const std::vector<Listed>&)>& visit) {
  for (Cursor cursor{directory}; !cursor.is_done;) visit(next_page(tables, cursor, true));
}

void Ancestry::fetch(std::set<Id> ids) {
  while (!ids.empty()) {
    std::erase_if(ids, [&](Id id) { return !known_.try_emplace(id).second; });
    for (auto& [id, inode] : read_bare_inodes(scope_, std::exchange(ids, {}))) {
      ids.insert(inode.parent);
      known_[id] = std::move(inode);
    }
  }
}

const Inode* Ancestry::find(Id id) {
  if (!known_.contains(id)) fetch({id});
  const std::optional<Inode>& found = known_[id];
  return found ? &*found : nullptr;
}

std::optional<std::string> Ancestry::path_of(const Inode& inode) {
  std::string path;
  const Inode* at = &inode;
  for (size_t steps = 0; at != nullptr && steps <= known_.size(); ++steps) {
    if (at->id == kRoot) return path;
    path = joined_path(at->name, path);
    at = find(at->parent);
  }
  return std::nullopt;
}

bool Ancestry::is_in_loop(const Inode& directory) {
  const Inode* at = &directory;
  for (size_t steps = 0; at != nullptr && at->id != kRoot && steps <= known_.size(); ++steps) {
    if (at->parent == directory.id) return true;
    at = find(at->parent);
  }
  return false;
}

}  // namespace headrace::volume
