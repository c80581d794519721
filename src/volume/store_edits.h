// Changes to the tree by path, as a store makes them: each is one operation, which also makes the
// directories that it lacks. A link at the end of a path is replaced or removed, and not followed.
#pragma once

#include "volume/access.h"
#include "volume/names.h"
#include "volume/paths.h"

namespace headrace::volume {

// Who makes a change. It must be able to reach the path, and to add to its directories.
struct Author {
  User user = User::own();
  uint32_t directory_permissions = 0755;
  bool implies_directories = false;  // Those that it makes on the way get kImpliedAttribute.
};

// A directory that has it was made only to hold something, and may go when it holds nothing.
inline constexpr std::string_view kImpliedAttribute = "headrace.implied";

// It gets the path's last name, and an id for a file that it may make there.
using Placing = std::function<void(Edit&, const Name&, Id)>;

// What happens at the last name is for `placing` to check.
void edit_at(Volume& volume, const Path& path, const Needs& needs, const Placing& placing,
             const Author& author = {});

// Sends the file that has the name to the trash, or refuses with EEXIST. Returns the permissions
// and the owner for its successor, which are its own. The user must be able to write both the
// directory and the file.
Making vacate(Edit& edit, const Name& name, IfExists if_exists, const User& user = User::own());

// Refuses with EDQUOT if a file of `bytes` would not fit there now, and with EACCES if the user
// could not put it there. Returns the nearest directory.
Id admit_early(Volume& volume, const Path& path, uint64_t bytes, const User& user = User::own());

void make_directories(Volume& volume, const Path& path);

// False if it would have to cross a quota's edge.
bool move_path(Volume& volume, const Path& from, const Path& to);

// False unless `from` is a file of that version.
bool clone_path(Volume& volume, const Path& from, const std::string& version, const Path& to);

// Files and empty directories, in few transactions. Returns each one's failure, or null.
std::vector<std::exception_ptr> remove_paths(Volume& volume, const std::vector<Path>& paths);

}  // namespace headrace::volume
