// The tree. Nothing here checks permissions: whoever can reach the catalog is trusted. What POSIX
// refuses throws a Refusal with the same errno value.
#pragma once

#include "volume/volume.h"

namespace headrace::volume {

// These three show the process's own pending writes. An inode that has gone gives ESTALE.
Inode stat(Volume& volume, Id id);
// If it `doubts_directory`, so does one that is removed: the caller's path may lead to another now.
std::optional<Inode> lookup(Volume& volume, const Name& name, bool doubts_directory = false);

struct Listed {
  std::string name;
  Inode inode;
};
// Up to `most`, in the order of their names' bytes.
std::vector<Listed> list(Volume& volume, Id directory, std::string_view after, size_t most);

// From the root, with no '/' at either end, by the name that each inode records. For one that is
// removed, where it was. None if that is not known.
std::optional<std::string> path_of(Scope& scope, const Inode& inode);

struct Making {
  uint32_t mode = S_IFREG | 0644;  // With the type.
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t device = 0;
  std::string target;
};

enum class Renaming : std::uint8_t { kReplace, kNoReplace, kExchange };

Inode make(Volume& volume, const Name& name, const Making& making);
Inode link(Volume& volume, Id id, const Name& name);
// With its last name, an inode goes to the trash.
void unlink(Volume& volume, const Name& name);
void remove_directory(Volume& volume, const Name& name);
void rename(Volume& volume, const Name& from, const Name& to, Renaming how = Renaming::kReplace);

// The same as parts of a larger operation. The id for `make` is drawn before it starts.
Id new_id(Volume& volume, Id directory, uint32_t mode);
Inode& make(Edit& edit, Id id, const Name& name, const Making& making);
void remove(Edit& edit, const Name& name, bool is_directory);
void rename(Edit& edit, const Name& from, const Name& to, Renaming how);

// Refuses one that is no directory, or is removed.
const Inode& share_directory(Edit& edit, Id id);
// Charges an inode that is in the tree to another quota. Nothing refuses it.
void move_to_quota(Edit& edit, Id id, Id quota);

}  // namespace headrace::volume
