// Unstable writes: acknowledged, and not yet durable. A client keeps its copy of them until a
// COMMIT answers with the verifier that their WRITEs did. So the verifier changes whenever any may
// have been lost: with each start of the process, and with each failure to commit.
#pragma once

#include "frontend/gateway/volumes.h"
#include "volume/file.h"

namespace headrace::nfs {

// Thread-safe. The volume commits what has waited for a few seconds by itself.
class Drafts {
 public:
  Drafts();
  // Tries to commit all.
  ~Drafts();
  Drafts(const Drafts&) = delete;
  Drafts& operator=(const Drafts&) = delete;

  struct Receipt {
    uint64_t verifier = 0;
    bool is_durable = false;
  };

  // Where there is no room to hold it, it is made durable unasked.
  Receipt write(const gateway::Open& volume, volume::Id inode, uint64_t offset,
                std::string_view bytes, bool is_durable, bool drops_privileges);

  // Returns the verifier. After a loss in this file it refuses with kTryLater, once: that tells
  // even a client that compares no verifiers.
  uint64_t commit(const gateway::Open& volume, volume::Id inode);

 private:
  struct Held {
    gateway::Open volume;
    std::shared_ptr<volume::File> file;
    uint64_t failures = 0;
    bool has_lost = false;
    Clock::time_point used_at;
  };

  void notice_loss(Held& held);
  Duration sweep();

  std::mutex mutex_;
  uint64_t verifier_;
  std::map<std::pair<int64_t, volume::Id>, Held> held_;
  Ticker sweeper_;
};

}  // namespace headrace::nfs
