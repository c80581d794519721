// Changes to what a file holds. Its size, its extents and its version commit together.
#pragma once

#include "volume/draft.h"
#include "volume/edit.h"

namespace headrace::volume {

// Refuses an inode that is not a regular file.
const Inode& take_file(Edit& edit, Id id);

// Gives it a new version, and the time of the edit.
Inode& mark_modified(Edit& edit, Id id);

// Puts `extents` in place of what they overlap, after emptying `cleared`. It changes neither the
// size nor the version.
void replace_extents(Edit& edit, Id id, const Extents& extents, Interval cleared = {});

// Refuses those of a session that has expired, since they may have been deleted.
void add_objects(Edit& edit, const Written& written);

// The file grows as needed. No quota refuses it.
Inode& splice(Edit& edit, Id id, const Written& written);

void truncate(Edit& edit, Id id, uint64_t size);

// Makes a hole. With `may_grow`, the file reaches at least to its end.
void punch(Edit& edit, Id id, Interval range, bool may_grow);

// Makes `to` share the bytes of `range` in `from`, at `offset`. Returns how many there were.
uint64_t clone(Edit& edit, Id from, Interval range, Id to, uint64_t offset);

}  // namespace headrace::volume
