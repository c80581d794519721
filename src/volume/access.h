// POSIX's permissions, for those who have no kernel to check them. The rest of a volume checks
// none.
#pragma once

#include <vector>

#include "volume/records.h"

namespace headrace::volume {

struct User {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  bool is_trusted = false;  // Like uid 0 it passes every check, but it keeps its own ids.

  // This process's ids, trusted.
  static User own();

  bool is_root() const { return is_trusted || uid == 0; }
  bool is_in(uint32_t group) const;
  bool owns(const Inode& inode) const { return is_root() || uid == inode.uid; }
};

// They may be joined with '|'.
inline constexpr unsigned kMayRead = 4;
inline constexpr unsigned kMayWrite = 2;
inline constexpr unsigned kMaySearch = 1;

bool may(const User& user, const Inode& inode, unsigned rights);

// These refuse with EACCES, or with EPERM in a sticky directory.
void check_access(const User& user, const Inode& inode, unsigned rights);
void check_adding(const User& user, const Inode& directory);
void check_removing(const User& user, const Inode& directory, const Inode& inode);

}  // namespace headrace::volume
