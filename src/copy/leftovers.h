// Clears what dead writers left where a copy writes, and nowhere else: an idle upload to another
// key may be a program's finished output, waiting to be committed.
#pragma once

#include <mutex>
#include <set>

#include "store/place.h"

namespace headrace {

// Thread-safe.
class Leftovers {
 public:
  explicit Leftovers(Place root) : root_(std::move(root)) {}

  // Once, before any file is written.
  void survey();

  // On S3 it clears the uploads to this key, and elsewhere the temporary files in its folder.
  void before_writing(const Place& file);

 private:
  bool is_first_visit(const Place& folder);

  Place root_;
  std::set<std::string> unfinished_;
  std::mutex mutex_;
  std::set<std::string> visited_;
};

// Store::clear_abandoned and clear_abandoned_at, with a warning in place of an error: keys that may
// write objects often may not list uploads.
void clear_leftovers(const Place& place, Duration idle);
void clear_leftovers_at(const Place& place, Duration idle);

}  // namespace headrace
