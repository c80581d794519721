// Reads all of a dataset, and reports what is wrong with it.
#pragma once

#include <string>
#include <vector>

#include "base/process.h"
#include "dataset/dataset.h"

namespace headrace {

struct Verdict {
  uint64_t bytes = 0;
  std::vector<std::string> problems;  // The first in each file.
};

// Checks every checksum, and that the index is in order. For a bare pair only the latter.
Verdict verify(const std::shared_ptr<const Dataset>& dataset, const Progress& progress);

// Calls `visit` with the starts of all of an index's documents, a few thousand at a time.
void scan_index(const MegatronIndex& index,
                const std::function<void(const std::vector<uint64_t>&)>& visit);

}  // namespace headrace
