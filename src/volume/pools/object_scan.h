// Visits the volume's own objects by their rows, without their checksums.
#pragma once

#include "volume/pools/placement.h"
#include "volume/tables.h"

namespace headrace::volume {

struct Placed {
  Id id = 0;
  uint64_t size = 0;
  bool is_used = false;
  Placement placement;

  // In its members, with the redundancy that it has.
  uint64_t stored_bytes() const;
};

// In the order of their ids, from `first` on, outside any transaction, until `visit` returns false.
// A row whose placement is damaged is left to `check`.
void scan_objects(const Tables& tables,
                  const std::function<bool(const std::vector<Placed>&)>& visit, Id first = 0);

}  // namespace headrace::volume
