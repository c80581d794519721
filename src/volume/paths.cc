#include "volume/paths.h"

#include <algorithm>

namespace headrace::volume {
namespace {

constexpr unsigned kMostFollowed = 40;

std::vector<std::string> split(std::string_view text) {
  std::vector<std::string> names;
  while (!text.empty()) {
    const std::string_view name = text.substr(0, text.find('/'));
    if (!name.empty() && name != ".") names.emplace_back(name);
    text.remove_prefix(std::min(name.size() + 1, text.size()));
  }
  return names;
}

// NOLINTBEGIN(misc-no-recursion): bounded by kMostFollowed.
class Resolver {
 public:
  Resolver(Scope& scope, const User& user) : scope_(scope), user_(user) {}

  void step(Trail& trail, const std::string& name, bool follows_links) {
    std::optional<Entry> entry;
    if (trail.is_directory()) {
      if (!user_.is_root()) check_access(user_, named_inode(scope_, trail.id()), kMaySearch);
      entry = read_entry(scope_, {trail.id(), name});
    }
    if (!entry) {
      trail.missing.push_back(name);
      return;
    }
    std::optional<Trail> target;
    if (follows_links && S_ISLNK(entry->type)) target = follow(trail, *entry);
    if (target) {
      trail = std::move(*target);
    } else {
      trail.entries.push_back(std::move(*entry));
    }
  }

  std::optional<Trail> follow(Trail trail, const Entry& link) {
    if (++followed_ > kMostFollowed) throw Refusal(ELOOP, link.name);
    const std::string target = named_inode(scope_, link.inode).target;
    if (target.empty() || target.starts_with('/')) return std::nullopt;
    for (const std::string& name : split(target)) {
      if (name != "..") {
        step(trail, name, true);
      } else if (trail.is_directory() && !trail.entries.empty()) {
        trail.entries.pop_back();
      } else {
        return std::nullopt;
      }
    }
    if (!trail.exists() || S_ISLNK(trail.type())) return std::nullopt;
    return trail;
  }

 private:
  Scope& scope_;
  const User& user_;
  unsigned followed_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Path Path::parse(std::string_view text, bool follows_links) {
  Path path{.follows_links = follows_links};
  for (std::string& name : split(text)) {
    if (name != "..") {
      path.names.push_back(std::move(name));
    } else if (path.names.empty()) {
      throw Refusal(EXDEV, text);
    } else {
      path.names.pop_back();
    }
  }
  return path;
}

std::string Trail::text() const {
  std::string path;
  for (const Entry& entry : entries) path.append("/").append(entry.name);
  for (const std::string& name : missing) path.append("/").append(name);
  return path;
}

Trail resolve(Scope& scope, const Path& path, const User& user) {
  Resolver resolver(scope, user);
  Trail trail;
  for (const std::string& name : path.names) resolver.step(trail, name, path.follows_links);
  return trail;
}

std::optional<Trail> follow(Scope& scope, const Trail& directory, const Entry& link,
                            const User& user) {
  return Resolver(scope, user).follow(directory, link);
}

Inode named_inode(Scope& scope, Id id) {
  if (auto inode = read_inode(scope, id)) return std::move(*inode);
  throw Error(Code::kCorrupt, "{}: an entry names inode {}, which has no row",
              scope.tables().name(), id);
}

}  // namespace headrace::volume
