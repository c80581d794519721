// Where the documents of a dataset start and end. This is all that the plan knows of its contents.
#pragma once

#include <span>
#include <vector>

#include "base/integers.h"

namespace headrace {

// Consecutive documents, as the positions of their first tokens and of the last one's end.
// Positions count through all the dataset's tokens.
struct DocumentStarts {
  uint64_t first_document = 0;
  std::vector<uint64_t> starts;
};

// Consecutive tokens of one document.
struct Piece {
  uint64_t document = 0;
  uint64_t position = 0;  // Of its first token among all the source's tokens.
  uint32_t offset = 0;    // Of its first token in the document.
  uint32_t length = 0;

  bool operator==(const Piece&) const = default;
};

// Of a piece that holds media. Both are 0 for text.
struct Traits {
  uint32_t group = 0;  // Keyed buckets keep groups in separate batches.
  uint64_t cost = 0;   // Of decoding it.
};

// Thread-safe. Ranges must be inside the dataset, and not empty.
class Lengths {
 public:
  virtual ~Lengths() = default;

  virtual DocumentStarts of_documents(Interval documents) const = 0;
  // The documents that have a token in `tokens`.
  virtual DocumentStarts covering(Interval tokens) const = 0;

  // For each of `pieces`, or for text none at all.
  virtual std::vector<Traits> traits_of(std::span<const Piece> /*pieces*/) const { return {}; }
  // The lengths that a piece longer than `row` must be cut into. None if it may be cut anywhere.
  virtual std::vector<uint32_t> cut(const Piece& /*piece*/, uint32_t /*row*/) const { return {}; }
};

}  // namespace headrace
