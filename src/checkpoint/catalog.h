// Finds the checkpoints in a place: one that a job saves to, or a single checkpoint's folder.
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/commits.h"

namespace headrace::checkpoint {

struct Listed {
  Commit commit;
  Place folder;
  bool is_pinned = false;
};

bool has_checkpoints(const Place& place);

// In order of commit. Those that were saved over, and whose records are damaged, are there too. A
// place with no records gives the whole folders that it has, in the order of their saves.
std::vector<Listed> list_checkpoints(const Place& place, bool with_pins = true);
Json as_json(const Listed& listed);

// The latest commit, or the latest of a step. Throws kNotFound, or the damage of a record that may
// be the one. It does not look whether it is pinned.
Listed choose(const Place& place, std::optional<uint64_t> step);

// The same, under a lease, and again if retention was quicker.
std::unique_ptr<Checkpoint> open_checkpoint(const Place& place, std::optional<uint64_t> step,
                                            std::optional<Duration> lease = kDefaultLease);

// A pin is on one commit: it stays even if its step is saved again. Unpinning frees them all.
void pin(const Place& place, uint64_t step, bool is_pinned);

}  // namespace headrace::checkpoint
