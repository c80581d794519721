#include "frontend/s3/key_walk.h"

#include "volume/attributes.h"

namespace headrace::s3_gateway {

using namespace volume;

KeyWalk::KeyWalk(Scope& scope, const gateway::Caller& caller, const std::string& prefix,
                 const std::string& after, bool is_deep, size_t at_once)
    : scope_(scope), caller_(caller), is_deep_(is_deep), at_once_(at_once) {
  const std::string folder = prefix.substr(0, prefix.rfind('/') + 1);
  const std::optional<Key> key = folder.empty() ? Key() : Key::parse(folder);
  Trail trail = resolve(scope, key ? key->path : Path(), caller.user);
  const Inode directory = named_inode(scope, trail.id());
  if (!key || !trail.is_directory() || (after > prefix && !after.starts_with(prefix))) return;
  check_access(caller.user, directory, kMayRead | kMaySearch);
  Level& top = levels_.emplace_back(Level{std::move(trail), folder, prefix.substr(folder.size())});
  if (after >= prefix) {
    seek(std::string_view(after).substr(folder.size()));
    return;
  }
  top.after = top.filter;
  if (!top.filter.empty()) {
    if (auto entry = read_entry(scope, {directory.id, top.filter}))
      top.items.push_back(std::move(describe({std::move(*entry)}).front()));
    return;
  }
  const std::optional<std::string> record = read_attribute(scope, directory.id, kRecordAttribute);
  if (record || !fill(top)) first_ = {folder, Object{directory, Record::of(directory, record)}};
}

bool KeyWalk::may_list(const Inode& directory) const {
  return may(caller_.user, directory, kMayRead | kMaySearch);
}

std::vector<KeyWalk::Item> KeyWalk::describe(std::vector<Entry> entries) {
  std::set<Id> ids;
  for (const Entry& entry : entries) {
    if (is_deep_ || !S_ISDIR(entry.type)) ids.insert(entry.inode);
  }
  const std::map<Id, Inode> inodes = read_inodes(scope_, ids);
  const auto records =
      read_attributes(scope_, std::vector(ids.begin(), ids.end()), kRecordAttribute);
  std::vector<Item> items;
  for (Entry& entry : entries) {
    Item& item = items.emplace_back(Item{std::move(entry)});
    if (!ids.contains(item.entry.inode)) continue;
    const auto inode = inodes.find(item.entry.inode);
    item.inode = inode != inodes.end() ? inode->second : named_inode(scope_, item.entry.inode);
    if (const auto record = records.find(item.entry.inode); record != records.end())
      item.record = record->second;
  }
  return items;
}

// False at the end.
bool KeyWalk::fill(Level& level) {
  if (level.items.empty() && level.has_more) {
    std::vector<Entry> entries = read_entries(scope_, level.trail.id(), level.after, at_once_);
    std::erase_if(entries, [&](const Entry& one) { return !one.name.starts_with(level.filter); });
    level.has_more = entries.size() == at_once_;
    if (!entries.empty()) level.after = entries.back().name;
    std::ranges::move(describe(std::move(entries)), std::back_inserter(level.items));
  }
  return !level.items.empty();
}

std::optional<KeyWalk::Item> KeyWalk::take(Level& level) {
  while (fill(level) && (level.deferred.empty() ||
                         level.items.front().entry.name < level.deferred.back().entry.name + "/")) {
    Item item = std::move(level.items.front());
    level.items.pop_front();
    if (!S_ISDIR(item.entry.type)) return item;
    level.deferred.push_back(std::move(item));
  }
  if (level.deferred.empty()) return std::nullopt;
  Item item = std::move(level.deferred.back());
  level.deferred.pop_back();
  return item;
}

// Leaves the levels as they would be just after the key that `rest` ends, whether it exists or not.
void KeyWalk::seek(std::string_view rest) {
  while (true) {
    Level& level = levels_.back();
    const std::string name(rest.substr(0, rest.find('/')));
    const bool goes_on = name.size() < rest.size();
    level.after = goes_on ? name + "/" : name;
    const auto directory_named = [&](size_t size) -> std::optional<Item> {
      std::optional<Entry> entry = read_entry(scope_, {level.trail.id(), name.substr(0, size)});
      if (!entry || !S_ISDIR(entry->type)) return std::nullopt;
      return std::move(describe({std::move(*entry)}).front());
    };
    for (size_t size = std::max<size_t>(level.filter.size(), 1);
         size <= std::min(name.size(), kLongestName); ++size) {
      const bool comes_later =
          size < name.size() ? static_cast<uint8_t>(name[size]) < '/' : !goes_on;
      if (auto item = comes_later ? directory_named(size) : std::nullopt)
        level.deferred.push_back(std::move(*item));
    }
    const std::optional<Item> inner =
        goes_on && is_deep_ ? directory_named(name.size()) : std::nullopt;
    if (!inner || !may_list(inner->inode)) return;
    levels_.push_back({level.trail, level.key + name + "/"});
    levels_.back().trail.entries.push_back(inner->entry);
    rest.remove_prefix(name.size() + 1);
  }
}

// Returns the directory itself, if it is an object.
std::optional<Listed> KeyWalk::enter(const Level& above, Item directory) {
  if (!may_list(directory.inode)) return std::nullopt;
  Level& level = levels_.emplace_back(Level{above.trail, above.key + directory.entry.name + "/"});
  level.trail.entries.push_back(std::move(directory.entry));
  if (!directory.record && fill(level)) return std::nullopt;
  return Listed{level.key, Object{directory.inode, Record::of(directory.inode, directory.record)}};
}

std::optional<Listed> KeyWalk::next() {
  std::optional<Listed> found = std::exchange(first_, std::nullopt);
  while (!found && !levels_.empty()) {
    check_interrupt();
    Level& level = levels_.back();
    std::optional<Item> item = take(level);
    if (!item) {
      levels_.pop_back();
    } else if (S_ISREG(item->entry.type)) {
      found = {level.key + item->entry.name,
               Object{item->inode, Record::of(item->inode, item->record)}};
    } else if (S_ISDIR(item->entry.type)) {
      found =
          is_deep_ ? enter(level, std::move(*item)) : Listed{level.key + item->entry.name + "/"};
    } else if (S_ISLNK(item->entry.type)) {
      if (auto file = follow_link(scope_, caller_, level.trail, item->entry))
        found = {level.key + item->entry.name, std::move(file)};
    }
  }
  return found;
}

}  // namespace headrace::s3_gateway
