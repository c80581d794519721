// Finds which of an object's shards are sound.
#pragma once

#include "store/set/set_read.h"

namespace headrace {

struct SetFindings {
  // By shard: what is wrong with it. `is_damage` tells the shard's faults from its member's.
  std::vector<std::optional<Error>> faults;
  bool is_readable = false;
  uint64_t read_bytes = 0;

  size_t sound() const;
};

// Whether they are there, with their sizes.
SetFindings look_at_set(const std::shared_ptr<const SetObject>& object);

// Reads each once. Parity that cannot be judged, since too much else is lost, counts as sound.
SetFindings verify_set(const std::shared_ptr<const SetObject>& object);

}  // namespace headrace
