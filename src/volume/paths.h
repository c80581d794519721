// From paths to inodes, for those who have no kernel to do it.
//
// A link is followed if its target is relative and stays in the volume. An absolute one names a
// path of whichever host has mounted it, so here it leads nowhere.
#pragma once

#include "volume/access.h"
#include "volume/rows.h"

namespace headrace::volume {

struct Path {
  std::vector<std::string> names;  // From the root.
  bool follows_links = true;

  // Takes "." and ".." by their text. Refuses one that climbs out of the volume with EXDEV.
  static Path parse(std::string_view text, bool follows_links = true);

  // Of one that is not the root.
  Path parent() const { return {{names.begin(), names.end() - 1}, follows_links}; }
};

// A path as far as it exists. A link that is not followed, or leads nowhere, ends its entries.
struct Trail {
  std::vector<Entry> entries;  // Without the root.
  std::vector<std::string> missing;

  // These two are of the last that exists.
  Id id() const { return entries.empty() ? kRoot : entries.back().inode; }
  uint32_t type() const { return entries.empty() ? S_IFDIR : entries.back().type; }

  bool exists() const { return missing.empty(); }
  bool is_directory() const { return exists() && S_ISDIR(type()); }
  // With a '/' before each name.
  std::string text() const;
};

// These two refuse with ELOOP after 40 links, and with EACCES in a directory that the user cannot
// search.
Trail resolve(Scope& scope, const Path& path, const User& user = {});
// Where a link in `directory` leads, if anywhere.
std::optional<Trail> follow(Scope& scope, const Trail& directory, const Entry& link,
                            const User& user = {});

// Throws kCorrupt if there is no row.
Inode named_inode(Scope& scope, Id id);

}  // namespace headrace::volume
