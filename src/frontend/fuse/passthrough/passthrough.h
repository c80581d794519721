// Decides which opens of a read-only mount the kernel serves from a copy by itself.
//
// The kernel lets one of its inodes be open in only one way at a time. So when a file changes while
// its copy is open, the file gets another node, and the old one stays as it was for its readers.
#pragma once

#include "frontend/fuse/passthrough/copies.h"

namespace headrace::fuse {

// Of a file: "1" if its next open will read a copy, and else "0". Asking has one made.
inline constexpr std::string_view kCopyAttribute = "system.headrace.copied";

// Thread-safe.
class Passthrough {
 public:
  // Null, after a warning, where it cannot work. Call it before any other thread uses the session.
  static std::unique_ptr<Passthrough> start(volume::Volume& volume, fuse_session* session,
                                            const std::string& folder, uint64_t most_bytes);

  Passthrough(volume::Volume& volume, fuse_session* session, const std::string& folder,
              uint64_t most_bytes)
      : copies_(volume, session, folder, most_bytes) {}

  static volume::Id id_of(fuse_ino_t node) { return node % kNodeStep; }
  fuse_ino_t node_of(volume::Id id);
  // For a lookup.
  fuse_ino_t renew_node(const volume::Inode& now);
  // Whether the file has had several nodes, whose pages may be of any version.
  bool has_moved(volume::Id id);

  // What the node's readers have, if that is no longer the file.
  std::optional<volume::Inode> outdated(fuse_ino_t node, const volume::Inode& now);
  bool will_use_copy(const volume::Inode& now);

  // Null if the mount serves this open itself. Refuses an outdated node with ESTALE.
  std::shared_ptr<const Copy> open(fuse_ino_t node, const volume::Inode& now);
  void release(fuse_ino_t node);

 private:
  // Above any inode's id. A file's nodes are this far apart, and wrap round.
  static constexpr fuse_ino_t kNodeStep = fuse_ino_t{1} << 52;

  struct Opened {
    bool is_behind(const volume::Inode& now) const {
      return copy && copy->inode.version != now.version;
    }

    size_t handles = 0;
    std::shared_ptr<const Copy> copy;
  };

  fuse_ino_t current_node(volume::Id id) const;

  Copies copies_;
  std::mutex mutex_;
  std::unordered_map<fuse_ino_t, Opened> opened_;
  std::unordered_map<volume::Id, fuse_ino_t> moved_;
};

}  // namespace headrace::fuse
