// Tells the failure of one file from one that every other file would meet too.
#pragma once

#include <atomic>

#include "base/error.h"
#include "store/place.h"

namespace headrace {

// Thread-safe.
class Outage {
 public:
  void note_success() { refusals_ = 0; }

  // Throws `problem` if it is an interrupt, if either place's store no longer answers a look-up, or
  // if the store that is `changed` has refused many changes in a row.
  void rethrow_if_general(const Error& problem, const Place& read, const Place& changed);

 private:
  std::atomic<unsigned> refusals_{0};
};

// Whether the store answers a look-up of `place` or, since that alone may be denied, of its folder.
bool answers(const Place& place);

}  // namespace headrace
