// Changes to the tree by path, as a store makes them: each is one operation, which also makes the
// directories that it lacks. A link at the end of a path is replaced or removed, and not followed.
#pragma once

#include "volume/names.h"
#include "volume/paths.h"

namespace headrace::volume {

// It gets the path's last name, and an id for a file that it may make there.
using Placing = std::function<void(Edit&, const Name&, Id)>;

void edit_at(Volume& volume, const Path& path, const Needs& needs, const Placing& placing);

// Sends the file that has the name to the trash, or refuses with EEXIST. Returns the permissions
// and the owner for its successor, which are its own.
Making vacate(Edit& edit, const Name& name, IfExists if_exists);

// Refuses with EDQUOT if a file of `bytes` would not fit there now. Returns the nearest directory.
Id admit_early(Volume& volume, const Path& path, uint64_t bytes);

void make_directories(Volume& volume, const Path& path);

// False if it would have to cross a quota's edge.
bool move_path(Volume& volume, const Path& from, const Path& to);

// False unless `from` is a file of that version.
bool clone_path(Volume& volume, const Path& from, const std::string& version, const Path& to);

// Files and empty directories, in few transactions. Returns each one's failure, or null.
std::vector<std::exception_ptr> remove_paths(Volume& volume, const std::vector<Path>& paths);

}  // namespace headrace::volume
