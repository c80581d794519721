// A file that is filled before it has a name, by any number of commits from any processes. Until
// then it is an inode that no quota counts, and that counts as removed from an hour after its last
// part on. So garbage collection clears one that is abandoned with the trash.
#pragma once

#include "volume/draft.h"
#include "volume/store_edits.h"

namespace headrace::volume {

// Whoever has both may fill it and name it. One that is gone is refused with ESTALE.
struct Upload {
  Id inode = 0;
  std::string secret;

  // Throws kUsage.
  static Upload parse(std::string_view text);
  std::string text() const;
};

// In the range of the directory `near`.
Upload begin_upload(Volume& volume, Id near);

// Its hour starts again.
void add_to_upload(Edit& edit, const Upload& upload, const Written& written);
// The same, but for one that is gone it queues the objects for deletion, and returns false.
bool try_adding_to_upload(Edit& edit, const Upload& upload, const Written& written);

// Refuses with ENODATA unless it has exactly the bytes from 0 to `size`. Returns its version. If it
// has been finished before, nothing changes.
std::string finish_upload(Edit& edit, const Upload& upload, uint64_t size, const Name& name,
                          IfExists if_exists);

// Puts an inode that has never had a name in the tree, at a name that is free.
Inode& name_upload(Edit& edit, Id id, const Name& name, const Making& making);

// Adds an empty file that has no name, and counts as removed from `removed_ms` on. `label` is in
// place of the name, by which it can be found among the removed inodes that have no parent.
Inode& add_nameless(Edit& edit, Id id, std::string label, int64_t removed_ms);
// At once if it has few rows. If not, garbage collection takes it apart in pages.
void drop_nameless(Edit& edit, Id id);

// One that is finished or gone is left alone.
void abort_upload(Volume& volume, const Upload& upload);

}  // namespace headrace::volume
