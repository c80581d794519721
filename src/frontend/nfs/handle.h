// File handles. One holds all that is needed to find its inode, so it outlives the gateway, and it
// is signed with its volume's identity, so that a client cannot count its way out of an export.
// docs/formats.md has the format.
#pragma once

#include "volume/catalog.h"

namespace headrace::nfs {

struct Handle {
  uint64_t volume = 0;    // Its `key_of`.
  uint64_t exported = 0;  // The `key_of` the export's path.
  volume::Id top = 0;     // The directory that had that path at the mount.
  volume::Id inode = 0;

  // Without a look at the signature. Refuses one that is not ours with kBadHandle.
  static Handle parse(std::string_view bytes);
  std::string signed_for(const volume::Description& description) const;
};

uint64_t key_of(const volume::Description& description);
uint64_t key_of(std::string_view text);

// NFS's own statuses, as a Refusal's numbers.
inline constexpr int kBadHandle = 10001;
inline constexpr int kNotInSync = 10002;
inline constexpr int kTooSmall = 10005;
inline constexpr int kBadType = 10007;
inline constexpr int kTryLater = 10008;

}  // namespace headrace::nfs
