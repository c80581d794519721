#include "volume/store_listing.h"

#include <deque>

#include "store/links.h"
#include "volume/snapshot.h"

namespace headrace::volume {
namespace {

// A walk may leave these unused at each level.
constexpr size_t kReadAtOnce = 256;

ObjectInfo info_of(const Inode& inode, std::string key) {
  ObjectInfo info{
      .key = std::move(key), .is_folder = inode.is_directory(), .modified_ms = inode.modified.ms()};
  if (inode.is_file()) {
    info.size = inode.size;
    info.version = version_of(inode);
  } else if (!inode.is_directory()) {
    info.version = inode.is_link() ? kLinkVersion : kSpecialVersion;
  }
  return info;
}

ObjectInfo describe(Scope& scope, const Trail& directory, const Entry& entry, const Inode& inode,
                    std::string key, const MayFollow& may_follow = {}) {
  std::optional<Trail> target;
  try {
    if (inode.is_link()) target = follow(scope, directory, entry);
  } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): a loop leads nowhere.
  }
  if (!target || (may_follow && !may_follow(target->text()))) return info_of(inode, std::move(key));
  ObjectInfo info = info_of(named_inode(scope, target->id()), std::move(key));
  if (info.is_folder) info.version = kLinkVersion;
  return info;
}

// A directory that is being listed.
struct Level {
  Trail trail;
  std::string key;
  std::string after;
  std::deque<Entry> entries;  // Those that follow, as far as they have been read.
  std::map<Id, Inode> inodes;
  bool has_more = true;

  // False at the end.
  bool fill(Scope& scope) {
    if (entries.empty() && has_more) {
      std::set<Id> ids;
      for (Entry& entry : read_entries(scope, trail.id(), after, kReadAtOnce))
        ids.insert(entries.emplace_back(std::move(entry)).inode);
      inodes = read_inodes(scope, ids);
      has_more = entries.size() == kReadAtOnce;
    }
    return !entries.empty();
  }

  Level below(const Entry& directory) const {
    Level level{trail, key + "/" + directory.name};
    level.trail.entries.push_back(directory);
    return level;
  }
};

}  // namespace

std::optional<ObjectInfo> describe_path(Scope& scope, const Path& path, const std::string& key) {
  if (path.names.empty()) return info_of(named_inode(scope, kRoot), key);
  const Trail directory = resolve(scope, path.parent());
  if (!directory.is_directory()) return std::nullopt;
  const std::optional<Entry> entry = read_entry(scope, {directory.id(), path.names.back()});
  if (!entry) return std::nullopt;
  const Inode inode = named_inode(scope, entry->inode);
  return path.follows_links ? describe(scope, directory, *entry, inode, key) : info_of(inode, key);
}

std::vector<ObjectInfo> read_page(Scope& scope, const Path& folder, const std::string& key,
                                  std::string_view after, bool is_deep,
                                  const MayFollow& may_follow) {
  std::vector<Level> levels(1);
  levels[0] = {resolve(scope, folder), key};
  if (!levels[0].trail.is_directory()) return {};
  for (const std::string& name : Path::parse(after).names) {
    levels.back().after = name;
    const auto entry = read_entry(scope, {levels.back().trail.id(), name});
    if (!is_deep || !entry || !S_ISDIR(entry->type)) break;
    levels.push_back(levels.back().below(*entry));
  }
  std::vector<ObjectInfo> page;
  while (!levels.empty() && page.size() < kPageEntries) {
    Level& level = levels.back();
    if (!level.fill(scope)) {
      levels.pop_back();
      continue;
    }
    const Entry entry = std::move(level.entries.front());
    level.entries.pop_front();
    level.after = entry.name;
    const auto read = level.inodes.find(entry.inode);
    const Inode inode = read != level.inodes.end() ? read->second : named_inode(scope, entry.inode);
    page.push_back(
        describe(scope, level.trail, entry, inode, level.key + "/" + entry.name, may_follow));
    if (is_deep && inode.is_directory()) levels.push_back(level.below(entry));
  }
  return page;
}

}  // namespace headrace::volume
