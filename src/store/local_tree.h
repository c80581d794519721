// What a local file system has and the Store interface hides: links, special files, and the
// temporary files of writers.
#pragma once

#include <string>
#include <vector>

#include "store/store.h"

namespace headrace {

enum class Links : std::uint8_t { kFollow, kKeep };

enum class FileKind : std::uint8_t { kAbsent, kFile, kFolder, kLink, kSpecial };

struct LocalEntry {
  ObjectInfo info;
  FileKind kind = FileKind::kAbsent;
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t changed_ns = 0;  // Unlike the time in `info`, no program can set this back.
};

// A link that cannot be followed stays a link.
LocalEntry look_at(const std::string& path, Links links);

// Sorted, and without temporary files. Empty if there is no such folder.
std::vector<std::string> paths_in(const std::string& folder);

// A new hidden name beside `path`. Its writer must hold an flock on it.
std::string temporary_for(const std::string& path);

enum class Depth : std::uint8_t { kFolder, kTree };

// Removes the temporary files of a file, or in a folder, that nobody has locked. Locks may not
// reach between hosts, so another host's must also have been idle for `idle`. Passes over links
// below `path`, and what it may not read or remove.
void clear_temporaries(const std::string& path, Duration idle, Depth depth);

}  // namespace headrace
