// One rank's files of one save, on the host's disk until the store has them.
#pragma once

#include "checkpoint/names.h"
#include "checkpoint/receipt.h"
#include "store/place.h"

namespace headrace::checkpoint {

// The folder under `local` that has the spools of `place`.
Place spools_of(const Place& local, const Place& place);

class Spool {
 public:
  Spool(const Place& spools, Attempt attempt, uint32_t rank);

  // Claims those that no living process has. It removes the ones that never became whole.
  // Rank 0's all go to one process, which can then commit their saves in order.
  static std::vector<Spool> claim_orphans(const Place& spools);

  const Place& folder() const { return folder_; }
  const Attempt& attempt() const { return attempt_; }

  // Before any file is written. Throws kExists if another process has it.
  void claim();

  // The receipt is written last, and marks the spool as whole.
  void land(std::string receipt);
  const std::string& receipt() const { return receipt_; }

  // Verifies the files as it copies them to the attempt's folder in `place`. With `may_skip`, not
  // those that are there already.
  void drain(const Place& place, bool may_skip) const;

  void remove() const;

 private:
  Place folder_;
  Attempt attempt_;
  uint32_t rank_;
  std::shared_ptr<void> claim_;
  std::shared_ptr<void> lead_;  // The claim to all the orphans of rank 0.
  std::string receipt_;
};

}  // namespace headrace::checkpoint
