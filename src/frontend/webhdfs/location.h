// Paths as Hadoop has them: the first name is a volume's. A link is followed as in volume/paths.h,
// and the caller needs its grant both on the path that it gave and on where that leads.
#pragma once

#include "frontend/gateway/caller.h"
#include "volume/paths.h"

namespace headrace::hdfs_gateway {

using gateway::Right;

struct Location {
  std::string volume;  // Empty for the top, which holds the volumes.
  std::vector<std::string> names;

  // Throws a Fault unless it is absolute, and has no "." or "..".
  static Location parse(std::string_view path);

  bool is_top() const { return volume.empty(); }
  // As grants have it, and as Hadoop does.
  std::string path() const { return volume::Trail{.missing = names}.text(); }
  std::string shown() const { return "/" + volume + path(); }

  bool operator==(const Location&) const = default;
};

// Throws Denial. Whoever has any grant at, above or below a path passes kList, to learn its status.
void allow(const gateway::Caller& caller, std::string_view volume, std::string_view path,
           Right right);

// Throws a Fault if a rule keeps anything below the path in another zone.
void allow_tree(const gateway::Caller& caller, std::string_view volume, std::string_view path);

enum class Last : std::uint8_t { kFollow, kKeep };

// As far as it exists.
volume::Trail reach(volume::Scope& scope, const gateway::Caller& caller, const Location& location,
                    Right right, Last last = Last::kFollow);

inline volume::Inode top_inode() { return {.mode = S_IFDIR | 0555}; }

struct Found {
  volume::Inode inode;
  std::string path;  // Where its links lead.
};

// Throws a Fault if there is none.
Found find(volume::Scope& scope, const gateway::Caller& caller, const Location& location,
           Right right, Last last = Last::kFollow);
// The same for a regular file, which the caller's user may read or write as `right` has it.
Found find_file(volume::Scope& scope, const gateway::Caller& caller, const Location& location,
                Right right);

// The same names, with no link among those that exist.
volume::Path plain_path(const volume::Trail& trail);
// Of one that is not the root. None unless its directory exists.
std::optional<volume::Name> last_name(const volume::Trail& trail);

}  // namespace headrace::hdfs_gateway
