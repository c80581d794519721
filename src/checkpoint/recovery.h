// Finishes the saves that a dead job left on its hosts' disks.
#pragma once

#include "checkpoint/committer.h"
#include "checkpoint/spool.h"

namespace headrace::checkpoint {

// Every rank of the new job makes one, and all end each step before any starts the next. The job
// may have another size than the dead one, as long as it has a process on each of those hosts. A
// spool stays if a step throws.
class Recovery {
 public:
  Recovery(const Place& place, const Place& local, const CommitOptions& options);

  // 1. Sends what this process could claim. A save that is older than the latest commit is dropped,
  // since it would become the latest.
  void drain();

  // 2. Commits the saves whose every rank has been drained, if this process has their rank 0.
  // Returns their steps.
  std::vector<uint64_t> commit();

  // 3.
  void discard();

 private:
  Place place_;
  Duration lease_;
  Committer committer_;
  // Without them, the dead job's leases would have the first commit clear the other saves.
  std::map<std::string, Lease> leases_;
  std::vector<Spool> spools_;
  std::map<std::pair<int64_t, std::string>, std::pair<Attempt, uint32_t>> led_;  // With its size.
};

}  // namespace headrace::checkpoint
