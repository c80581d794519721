// How much room there is where a place lies.
#pragma once

#include "store/place.h"

namespace headrace {

struct Capacity {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;  // To a user other than root.
};

// What a remote store that can tell is besides.
class Gauge {
 public:
  virtual ~Gauge() = default;

  virtual Capacity capacity(const std::string& key) const = 0;
};

// Of the file system that holds a path or a node's disk; none for other stores. The place need not
// exist yet. Throws as a look-up there would.
std::optional<Capacity> capacity_of(const Place& place);

// The same for a path. For one that is absent, the nearest folder above it answers.
Capacity capacity_of_path(const std::string& path);

}  // namespace headrace
