#include "frontend/webhdfs/location.h"

#include "base/text.h"
#include "frontend/gateway/text.h"
#include "frontend/webhdfs/fault.h"

namespace headrace::hdfs_gateway {

using namespace volume;

Location Location::parse(std::string_view path) {
  const auto invalid = [whole = path] {
    return Fault(Thrown::kIllegalArgument, "Invalid path name {}", quote(whole));
  };
  if (!path.starts_with('/') || !gateway::is_utf8(path) || path.size() > 2 * kLongestPath)
    throw invalid();
  Location location;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name == "." || name == ".." || name.find('\0') != std::string_view::npos) throw invalid();
    if (!name.empty()) (location.is_top() ? location.volume : location.names.emplace_back()) = name;
  }
  return location;
}

void allow(const gateway::Caller& caller, std::string_view volume, std::string_view path,
           Right right) {
  if (right != Right::kList || !caller.has_business_in(volume, path))
    caller.allow(volume, path, right);
}

void allow_tree(const gateway::Caller& caller, std::string_view volume, std::string_view path) {
  if (caller.has_rules_in(volume, path, true))
    throw Fault(Thrown::kAccessControl, "A rule keeps a part of /{}{} in another zone.", volume,
                path);
}

Trail reach(Scope& scope, const gateway::Caller& caller, const Location& location, Right right,
            Last last) {
  const Path path{location.names};
  const bool keeps_last = last == Last::kKeep && !path.names.empty();
  Trail trail = resolve(scope, keeps_last ? path.parent() : path, caller.user);
  if (keeps_last) {
    std::optional<Entry> entry;
    if (trail.is_directory()) {
      if (!caller.user.is_root())
        check_access(caller.user, named_inode(scope, trail.id()), kMaySearch);
      entry = read_entry(scope, {trail.id(), path.names.back()});
    }
    if (entry) {
      trail.entries.push_back(std::move(*entry));
    } else {
      trail.missing.push_back(path.names.back());
    }
  }
  allow(caller, location.volume, location.path(), right);
  allow(caller, location.volume, trail.text(), right);
  return trail;
}

Found find(Scope& scope, const gateway::Caller& caller, const Location& location, Right right,
           Last last) {
  const Trail trail = reach(scope, caller, location, right, last);
  if (!trail.exists()) throw not_found(location.shown());
  return {named_inode(scope, trail.id()), trail.text()};
}

Found find_file(Scope& scope, const gateway::Caller& caller, const Location& location,
                Right right) {
  Found found = find(scope, caller, location, right);
  if (!found.inode.is_file())
    throw Fault(Thrown::kNotFound, "Path is not a file: {}", location.shown());
  check_access(caller.user, found.inode, right == Right::kWrite ? kMayWrite : kMayRead);
  return found;
}

Path plain_path(const Trail& trail) {
  Path path{.follows_links = false};
  for (const Entry& entry : trail.entries) path.names.push_back(entry.name);
  path.names.insert(path.names.end(), trail.missing.begin(), trail.missing.end());
  return path;
}

std::optional<Name> last_name(const Trail& trail) {
  const size_t count = trail.entries.size();
  if (trail.exists())
    return Name{count > 1 ? trail.entries[count - 2].inode : kRoot, trail.entries.back().name};
  if (trail.missing.size() > 1 || !S_ISDIR(trail.type())) return std::nullopt;
  return Name{trail.id(), trail.missing[0]};
}

}  // namespace headrace::hdfs_gateway
