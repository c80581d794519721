// Paths and whole trees, for the commands that look after a volume. No symbolic link is followed.
// Each page is read at a moment of its own, so what moves meanwhile may be missed or met twice.
#pragma once

#include "volume/names.h"

namespace headrace::volume {

// The names in a path. Refuses one that no entry can have.
std::vector<std::string> names_in(std::string_view path);

// "a/b", or either alone if the other is empty.
std::string joined_path(std::string_view directory, std::string_view below);

// Whether `path` is `top` or lies below it.
bool is_at_or_below(std::string_view path, std::string_view top);

// An inode, and its path with no '/' at either end.
struct Spot {
  Inode inode;
  std::string path;
};

// Refuse with ENOENT or ENOTDIR.
Spot find_spot(Volume& volume, std::string_view path);
Spot find_directory(Volume& volume, std::string_view path);

// The directory with that name, which is made for this process's user if it is absent.
Inode find_or_make_directory(Volume& volume, const Name& name);

// Calls `visit` with `top`, and with each directory in one for which it has returned true. That
// one's entries are read after its visit.
void walk_directories(const Tables& tables, const Spot& top,
                      const std::function<bool(const Spot&)>& visit);

// Leaves out entries whose inodes are missing.
void for_each_page(const Tables& tables, Id directory,
                   const std::function<void(const std::vector<Listed>&)>& visit);

// Remembers the directories above inodes, for one transaction.
class Ancestry {
 public:
  explicit Ancestry(Scope& scope) : scope_(scope) {}

  // Reads these and all above them, in few statements.
  void fetch(std::set<Id> ids);
  // Null if it has no row.
  const Inode* find(Id id);
  // By the names that inodes record. None if they do not lead to the root.
  std::optional<std::string> path_of(const Inode& inode);
  bool is_in_loop(const Inode& directory);

 private:
  Scope& scope_;
  std::map<Id, std::optional<Inode>> known_;
};

}  // namespace headrace::volume
