// Earlier states of a path, as S3's versioning keeps them. Each is an inode with no name that
// shares its bytes with the file it was taken from. No path leads to one, so no protocol can change
// it, and garbage collection leaves it until it is dropped. No quota counts it.
#pragma once

#include "volume/edit.h"

namespace headrace::volume {

// Their `removed_ms`, which never comes.
inline constexpr int64_t kKeptMs = INT64_MAX / 4;

inline bool is_kept(const Inode& inode) { return inode.removed_ms == kKeptMs; }
// Neither in the trash nor an upload.
inline bool is_lasting(const Inode& inode) { return inode.removed_ms == 0 || is_kept(inode); }

struct Version {
  std::string key;    // It has no NUL.
  std::string place;  // A key's versions sort by it, the newest first.
  Inode inode;

  static Version of(Inode kept);
};

// Those that follow `key` and `place`, in that order.
std::vector<Version> list_versions(Scope& scope, std::string_view key, std::string_view place,
                                   size_t most);
std::optional<Version> newest_version(Scope& scope, std::string_view key);
std::optional<Version> version_at(Scope& scope, std::string_view key, std::string_view place);
// The newest whose place has so many bytes. It may pass over all of the key's.
std::optional<Version> version_by_size(Scope& scope, std::string_view key, size_t place_bytes);

// No entry has this name. Whoever has taken it may add and drop the key's versions.
Name versions_lock(std::string_view key);

// It is empty. `drop_nameless` ends it.
Inode& add_version(Edit& edit, Id id, std::string_view key, std::string_view place);

// Whether any of a file's bytes are in an attached one.
bool borrows_bytes(Scope& scope, Id file);

// Gives an empty file another's bytes, time of change, owner, permissions and attributes.
Inode& imitate(Edit& edit, Id from, Id to);

}  // namespace headrace::volume
