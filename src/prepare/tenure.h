// Keeps two runs of `prepare` from mixing their work, in a store that has no locks.
//
// A dead run cannot be told from a live one there, so the latest takes the folder over, by signing
// its marker. A run that finds another's signature stops. Until it notices, it can overwrite
// nothing, since it only ever creates files that are absent.
#pragma once

#include "base/error.h"
#include "store/place.h"

namespace headrace {

// Clears what dead runs left directly in `folder`: further down, another job may be at work.
void clear_uploads(const Place& folder);

class Tenure {
 public:
  // With `is_claimed`, a lock already keeps others out, and nothing is checked.
  Tenure(const Place& folder, bool is_claimed);

  // The folder, for all that the run writes.
  const Place& folder() const { return folder_; }

  // Marks the folder as unfinished.
  void take(bool is_marked);
  bool is_lost() const;
  // Throws kExists if it is lost.
  void check() const;

  // Writes the manifest, which does not stay if another run may have missed it.
  void publish(std::string_view manifest) const;

 private:
  Error lost() const;

  Place marker_;
  Place folder_;
  bool is_claimed_;
  std::optional<std::string> version_;  // Of the marker, as this run signed it.
};

}  // namespace headrace
