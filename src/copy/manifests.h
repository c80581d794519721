// Keeps a half-copied dataset from looking whole. Its manifest lands after the rest of its folder,
// and not at all if any of that failed; an old manifest goes before a file under it is replaced.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "copy/routes.h"

namespace headrace {

// Thread-safe.
class Manifests {
 public:
  explicit Manifests(const Routes& routes);

  // Keeps a manifest back until the other files are done.
  void hold(Route manifest);
  // Those held, in groups to be copied one after another: the deepest first.
  std::vector<std::vector<Route>> release();

  // `key` is a destination that failed: a file, or a folder that could not be listed.
  void note_failure(const std::string& key);
  bool is_blocked(const Place& manifest) const;

  // Removes the manifests above `file` that this copy is going to bring again.
  void before_replacing(const Route& top, const Place& file);

 private:
  void withdraw(const Route& top, const Place& folder);

  Place root_;
  std::set<std::string> named_;  // The destinations of manifests that are sources themselves.

  mutable std::mutex mutex_;
  std::map<int64_t, std::vector<Route>, std::greater<>> held_;
  std::set<std::string> failed_;

  std::mutex withdrawing_;
  std::set<std::string> withdrawn_;
};

}  // namespace headrace
