// A store's claims on directories. Each is an exclusive `flock`, and so lasts as long as its
// session's lease.
#pragma once

#include "volume/paths.h"
#include "volume/volume.h"

namespace headrace::volume {

// Thread-safe.
class Claims {
 public:
  // Returns its number, or refuses with EEXIST. A holder that has gone silent is waited for, until
  // it shows that it lives or its lease is over.
  uint64_t take(Volume& volume, const Path& path, Id directory);
  // It does not throw: what cannot be given up ends with the session.
  void give_up(Volume& volume, uint64_t number);

  // For a commit: refuses with EIO if a claim above `path` has lapsed and gone to another.
  void check(Volume& volume, Edit& edit, const Path& path) const;

 private:
  struct Claim {
    std::vector<std::string> names;
    Id directory = 0;
  };

  std::atomic<uint64_t> last_number_{0};
  mutable std::mutex mutex_;
  std::map<uint64_t, Claim> held_;
};

}  // namespace headrace::volume
