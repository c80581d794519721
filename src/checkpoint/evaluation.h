// Tells the cluster which saves an evaluation will read, as soon as they begin.
#pragma once

#include <deque>

#include "base/workers.h"
#include "checkpoint/manifest.h"
#include "checkpoint/names.h"
#include "intent/intent.h"
#include "store/place.h"

namespace headrace::checkpoint {

struct Evaluation {
  uint64_t every = 1;             // Steps that are multiples of this.
  std::vector<std::string> keys;  // Of the state.
  size_t keep = 2;                // Of the latest, in the zones' caches.
  Intent intent;                  // Its zones, destination, copies, priority and lease.

  bool has_step(uint64_t step) const { return step % every == 0; }
  bool has_group(std::string_view group) const;
};

// How the names of the files that hold these keys of a state begin.
std::vector<std::string> name_starts_of(const std::vector<std::string>& keys);

// Rank 0's. Trouble with the cluster is a warning, and never fails a save.
class EvaluationHints {
 public:
  EvaluationHints(Place place, Evaluation evaluation);

  // Warns of a key that the state lacks.
  void check_keys(const Attempt& attempt, const std::vector<Entry>& entries) const;
  // It does not wait.
  void begin(const Attempt& attempt);
  // Waits a moment, since the job may be about to exit.
  void end(const Attempt& attempt, bool is_committed);

 private:
  void send(const Attempt& attempt, bool warns);
  // False if it is worth another try.
  bool cancel(const std::string& id) const;
  void keep_only(size_t count);
  void adopt_earlier();

  Place place_;
  Evaluation evaluation_;
  // The worker's own.
  std::map<std::string, std::string> sent_;  // Ids, by attempt.
  std::deque<std::string> kept_;
  bool has_adopted_ = false;
  Workers worker_{1};
};

}  // namespace headrace::checkpoint
