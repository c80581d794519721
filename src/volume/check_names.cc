// Entries and inodes. If each inode has an entry in a directory that exists, and no directory is
// above itself, then all can be reached.
#include "base/text.h"
#include "volume/checker.h"
#include "volume/quota_changes.h"

namespace headrace::volume {
namespace {

constexpr size_t kPage = 1024;

bool is_in_tree(const Inode* directory) {
  return directory != nullptr && directory->is_directory() && directory->removed_ms == 0;
}

// Empty if it is sound.
std::string_view fault_of(const Name& name, uint32_t type, const Inode* directory,
                          const Inode* inode) {
  if (!is_in_tree(directory)) return "its entry is in a directory that is missing or removed";
  if (inode == nullptr) return "its entry names an inode that has no row";
  if (inode->removed_ms != 0) return "its entry names an inode that is in the trash";
  if (type != (inode->mode & S_IFMT)) return "its entry and its inode differ in type";
  if (inode->is_directory() && (inode->parent != name.directory || inode->name != name.text))
    return "its entry names a directory that belongs elsewhere";
  try {
    check_name(name.text);
  } catch (const Refusal&) {
    return "no entry can have this name";
  }
  return "";
}

// Returns the files that claim to have one name, which is another.
std::set<Id> check_entry_page(Look& look, const db::Rows& page) {
  std::set<Id> ids;
  std::set<Id> directories;
  for (const db::Row& row : page) {
    directories.insert(row.integer(0));
    ids.insert(row.integer(2));
  }
  ids.merge(directories);
  const std::map<Id, Inode> inodes = read_bare_inodes(look.scope, ids);
  const auto find = [&](Id id) { return inodes.contains(id) ? &inodes.at(id) : nullptr; };
  std::set<Id> doubted;
  for (const db::Row& row : page) {
    const Name name{static_cast<Id>(row.integer(0)), row.text(1)};
    const Id id = row.integer(2);
    const Inode* inode = find(id);
    const auto type = static_cast<uint32_t>(row.integer(3));
    if (const auto fault = fault_of(name, type, find(name.directory), inode); !fault.empty()) {
      const auto path = look.ancestry.path_of({.parent = name.directory, .name = name.text});
      look.found.emplace_back(Problem{"entry", id, path, std::string(fault)}, nullptr);
    } else if (inode->links == 1 && (inode->parent != name.directory || inode->name != name.text)) {
      doubted.insert(id);
    }
  }
  return doubted;
}

// The inodes whose recorded names lead to them.
std::set<Id> named_among(Scope& scope, const std::map<Id, Inode>& inodes) {
  std::map<Id, std::set<std::string_view>> names;
  for (const auto& [id, inode] : inodes) {
    if (inode.removed_ms == 0 && inode.parent != 0) names[inode.parent].insert(inode.name);
  }
  std::set<Id> named;
  for (const auto& [directory, texts] : names) {
    std::vector<db::Value> keys;
    for (const std::string_view text : texts) keys.emplace_back(db::Bytes{text});
    for (const db::Row& row : scope.at(directory).query_in(
             "SELECT inode, name FROM @entries WHERE parent = $1 AND name", {directory}, keys)) {
      const auto found = inodes.find(row.integer(0));
      if (found != inodes.end() && found->second.parent == directory &&
          found->second.name == row.text(1)) {
        named.insert(found->first);
      }
    }
  }
  return named;
}

void check_directory_links(Look& look, Volume& volume, const Inode& directory) {
  uint64_t links = 2;
  for (std::string after;;) {
    const std::vector<Entry> page = read_entries(look.scope, directory.id, after, 8 * kPage);
    for (const Entry& entry : page) links += S_ISDIR(entry.type) ? 1 : 0;
    if (page.size() < 8 * kPage) break;
    after = page.back().name;
  }
  if (links == directory.links) return;
  // What it lacked then, it lacks after any change since.
  const auto repair = [&volume, id = directory.id, lacking = links - directory.links] {
    bool is_there = false;
    volume.session().run({.taken = {id}}, [&](Edit& edit) {
      is_there = edit.exists(id) && edit.take(id).removed_ms == 0;
      if (is_there) edit.change(id).links += lacking;
    });
    return is_there;
  };
  look.add("links", directory,
           fmt::format("has {} links, and its entries make {}",
                       static_cast<int64_t>(directory.links), links),
           repair);
}

// The quota that holds the directory's, if it has a row.
std::optional<Id> outer_quota(Scope& scope, Id directory) {
  const db::Rows rows =
      scope.at(directory).query("SELECT parent FROM @quotas WHERE directory = $1", {directory});
  return rows.empty() ? std::nullopt : std::optional<Id>(rows[0].integer(0));
}

void check_tag(Look& look, Volume& volume, const Inode& inode) {
  const Inode* above = inode.id == kRoot ? nullptr : look.ancestry.find(inode.parent);
  const Repair from_above = [&volume, top = Spot{above == nullptr ? inode : *above}] {
    retag(volume, top);
    return true;
  };
  if (inode.is_directory() && (inode.quota == inode.id || inode.id == kRoot)) {
    const std::optional<Id> outer = outer_quota(look.scope, inode.id);
    if (inode.quota == inode.id && outer == (above == nullptr ? 0 : above->quota)) return;
    look.add("quota", inode, "the row of its quota is missing or wrong", [&volume, inode] {
      set_quota(volume, {inode}, {});
      return true;
    });
  } else if (above != nullptr && inode.quota != above->quota) {
    look.add("quota", inode, "is charged to another quota than its directory", from_above);
  } else if (above == nullptr && !outer_quota(look.scope, inode.quota)) {
    look.add("quota", inode, "is charged to a quota that does not exist", [&volume, inode] {
      volume.session().run({.taken = {inode.id}}, [&](Edit& edit) {
        if (edit.exists(inode.id) && edit.take(inode.id).links > 0 &&
            edit.take(inode.id).quota == inode.quota) {
          move_to_quota(edit, inode.id, kRoot);
        }
      });
      return true;
    });
  }
}

}  // namespace

void check_entries(Checker& checker, const Range& range, Id directory,
                   const std::function<void(const std::set<Id>&)>& doubt) {
  for (Name after{directory};;) {
    db::Rows page;
    std::set<Id> doubted;
    checker.look([&](Look& look) {
      page = look.scope.range(range.number)
                 .query(
                     "SELECT parent, name, inode, type FROM @entries "
                     "WHERE (parent, name) > ($1, $2) AND parent <= $3 "
                     "ORDER BY parent, name LIMIT $4",
                     {after.directory, db::Bytes{after.text},
                      directory == 0 ? range.end : directory, kPage});
      doubted = check_entry_page(look, page);
    });
    doubt(doubted);
    if (page.size() < kPage) return;
    after = {static_cast<Id>(page.back().integer(0)), page.back().text(1)};
  }
}

void check_inodes(Look& look, Volume& volume, const std::map<Id, Inode>& inodes) {
  std::set<Id> parents;
  for (const auto& [id, inode] : inodes) parents.insert(inode.parent);
  look.ancestry.fetch(parents);
  const std::set<Id> named = named_among(look.scope, inodes);
  for (const auto& [id, inode] : inodes) {
    if (inode.removed_ms != 0) {
      if (inode.links != 0) look.add("links", inode, "is removed, and has links");
      continue;
    }
    const bool records_name = id != kRoot && (inode.parent != 0 || inode.is_directory());
    if (records_name && !(named.contains(id) && is_in_tree(look.ancestry.find(inode.parent)))) {
      look.add("name", inode, fmt::format("cannot be reached by its name {}", quote(inode.name)));
    } else if (inode.is_directory() && look.ancestry.is_in_loop(inode)) {
      look.add("loop", inode, fmt::format("the directory {} is inside itself", quote(inode.name)));
    } else {
      check_tag(look, volume, inode);
    }
    if (inode.is_directory()) check_directory_links(look, volume, inode);
  }
}

}  // namespace headrace::volume
