// One version of one file, which stays readable while its bytes are moved.
#pragma once

#include "volume/pool.h"

namespace headrace::volume {

struct Contents {
  Inode inode;
  ExtentMap extents;
};

// Throws kCorrupt unless they add up to what the inode says: a lost row must not read as a hole.
ExtentMap checked_extents(Scope& scope, const Inode& inode);

// Both from one moment. Refuses an inode that does not exist with ESTALE.
Contents read_contents(Scope& scope, Id id);

// It names these bytes among all that the volume has held or will hold.
std::string version_of(const Inode& inode);

// Refuses with EIO where a pool has found an object gone, and the catalog still names it.
[[noreturn]] void throw_lost(const Error& gone);

// `key` is for its `info`. It keeps `held`, such as a pin, while it lives. Once the content has
// changed and the old objects have been deleted, reads throw kChanged.
std::shared_ptr<Reader> make_snapshot(std::shared_ptr<const Pool> pool, Contents contents,
                                      std::string key, std::shared_ptr<void> held = nullptr);

}  // namespace headrace::volume
