// Removes the checkpoints that are no longer wanted, and what dead and failed saves left.
#pragma once

#include <set>

#include "checkpoint/commits.h"
#include "checkpoint/holds.h"

namespace headrace::checkpoint {

// With neither, every step is kept.
struct Retention {
  uint64_t keep_last = 0;   // Commits.
  uint64_t keep_every = 0;  // Steps that are multiples of it.
};

// Of `commits`, oldest first, those that the rules let go. Never the last, or an unreadable one.
std::vector<Commit> unwanted(std::span<const Commit> commits, const Retention& retention);

// Its caller holds a lease, which tells the store's time. A failure leaves nothing that a later
// call will not finish.
class Sweeper {
 public:
  Sweeper(Place place, Commits& commits, Duration lease)
      : place_(std::move(place)), commits_(commits), lease_(lease) {}

  // Only after the caller has seen that `good` is committed and whole. It stays, with all that is
  // pinned or being read.
  void retire(const Retention& retention, std::string_view good);

  // Those in `over` go at once. Others of `run` may be waiting their turn, for up to `queue_time`.
  void clear_abandoned(std::string_view run, const std::set<std::string>& over,
                       Duration queue_time);

  // A checkpoint's folder, or an attempt's, and its receipts.
  void remove_folder(const std::string& name);
  void remove_receipts(const std::string& name);

 private:
  void remove_outcome_if_spent(const ObjectInfo& outcome, const Holds& holds,
                               const std::set<std::string>& over) const;
  void remove_spent(const Holds& holds, const std::set<std::string>& settled,
                    const std::set<std::string>& over) const;
  bool is_abandoned(const std::string& name, const Holds& holds, Duration idle) const;

  Place place_;
  Commits& commits_;
  Duration lease_;
};

}  // namespace headrace::checkpoint
