// A follower's folder:
//
//   current -> releases/CONTENT    changed by one rename
//   releases/CONTENT/              whole and verified, and never changed while it is current
//   releases/CONTENT.partial/
//
// CONTENT is a digest of the files' names, versions and checksums, so a release that is rolled
// back to is found again.
#pragma once

#include "base/json.h"
#include "cache/block.h"
#include "store/place.h"

namespace headrace::cluster {

// One thread may download while another switches.
class ReleaseFolder {
 public:
  // Throws kExists if another follower has it.
  explicit ReleaseFolder(const Place& folder);

  using Open = std::function<std::shared_ptr<Reader>(const ObjectVersion&)>;

  // Gets what is missing or damaged of a release, and returns its content's name.
  std::string download(const Field& release, const Open& open) const;

  std::string path_of(const std::string& content) const;
  void make_current(const std::string& content) const;

  // Removes all but these, the current one, and the `spare` that were current last.
  void tidy(const std::vector<std::string>& contents, size_t spare) const;

 private:
  std::string current() const;

  Place folder_;
  std::shared_ptr<void> claim_;
};

}  // namespace headrace::cluster
