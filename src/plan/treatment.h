// How one source's documents become rows, in one stretch of a run.
#pragma once

#include "plan/run.h"

namespace headrace {

struct Treatment {
  Shuffle shuffle;  // Its buckets have their lengths, chosen ones too.
  uint32_t seq_len = 0;
  Selection selection;

  bool keeps_documents_whole() const {
    return shuffle.packing == Packing::kWhole || shuffle.packing == Packing::kBucket;
  }
  // Whether a window's rows are known only once its lengths have been read.
  bool needs_count(uint64_t documents) const {
    return keeps_documents_whole() || selection.needs_count(documents);
  }
  // Tells it from the others of its run.
  uint64_t key() const { return selection.key() + seq_len; }
};

}  // namespace headrace
