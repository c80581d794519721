// The kernel's side of passthrough, in its own protocol. libfuse has calls for this only from 3.17
// on, which Debian 12 and Ubuntu 24.04 do not have; these work beside any version.
#pragma once

#include "frontend/fuse/libfuse.h"

namespace headrace::fuse {

// Has libfuse answer the session's first request, and adds passthrough to its answer. False if the
// kernel does not offer that. Call it before any other thread uses the session.
// `depth` is one more than the number of file systems that the copies' own is stacked on.
bool start_with_passthrough(fuse_session* session, uint32_t depth);

// A local file that the kernel holds open, to read in place of one of the mount's.
class Backing {
 public:
  // It takes CAP_SYS_ADMIN. The descriptor may be closed afterwards.
  Backing(fuse_session* session, int descriptor);
  ~Backing();
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;

  // As `fuse_reply_open` does. While an inode is open so, the kernel fails every open of it that
  // has another backing or none, and the other way round.
  int reply_open(fuse_req_t request, uint64_t handle) const;

 private:
  int device_;
  int id_;
};

}  // namespace headrace::fuse
