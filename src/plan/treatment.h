// How one source's documents become rows, in one stretch of a run.
#pragma once

#include "plan/run.h"

namespace headrace {

struct Treatment {
  Shuffle shuffle;  // Its buckets have their lengths, chosen ones too.
  uint32_t seq_len = 0;
  Selection selection;

  bool keeps_documents_whole() const {
    return shuffle.packing == Packing::kWhole || shuffle.has_buckets();
  }
  // Whether a window's rows are known only once its lengths have been read.
  bool needs_count(uint64_t documents) const {
    return keeps_documents_whole() || selection.needs_count(documents) ||
           (shuffle.packing == Packing::kSample && selection.filter.exclude);
  }
  uint32_t longest_row() const {
    return shuffle.buckets.lengths.empty() ? seq_len : shuffle.buckets.lengths.back();
  }
  // Tells it from the others of its run.
  uint64_t key() const { return selection.key() + seq_len; }
};

Treatment treatment_of(const Run& run, const SourceFacts& facts, uint32_t seq_len,
                       Selection selection);

}  // namespace headrace
