// Where the documents of a dataset start and end. This is all that the plan knows of its contents.
#pragma once

#include <vector>

#include "base/integers.h"

namespace headrace {

// Consecutive documents, as the positions of their first tokens and of the last one's end.
// Positions count through all the dataset's tokens.
struct DocumentStarts {
  uint64_t first_document = 0;
  std::vector<uint64_t> starts;
};

// Thread-safe. Ranges must be inside the dataset, and not empty.
class Lengths {
 public:
  virtual ~Lengths() = default;

  virtual DocumentStarts of_documents(Interval documents) const = 0;
  // The documents that have a token in `tokens`.
  virtual DocumentStarts covering(Interval tokens) const = 0;
};

}  // namespace headrace
