// Removes a whole volume. If it is killed, running it again finishes it.
#pragma once

#include "volume/catalog.h"

namespace headrace::volume {

struct Removed {
  // False if the objects are not this catalog's to delete, and stay.
  bool owned_pool = false;
  uint64_t objects = 0;  // Each copy or shard counts.
  uint64_t bytes = 0;
};

// Throws kDenied while a session lives. It deletes no foreign object, and no file in the pool that
// is not named as an object.
Removed remove_volume(const Catalog& catalog, const std::string& name, const Opener& opener,
                      bool is_dry_run);

}  // namespace headrace::volume
