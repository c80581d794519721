// Chooses the lengths of a run's buckets from a sample of its documents.
#pragma once

#include <memory>
#include <vector>

#include "dataset/lengths.h"
#include "plan/row_totals.h"
#include "plan/run.h"

namespace headrace {

// Those that waste least, up to `run.shuffle.buckets.most` of them. The last is the run's seq_len;
// the others are multiples of 64, or of 8 below 128. `lengths` is by source number.
std::vector<uint32_t> choose_bucket_lengths(
    const Run& run, const std::vector<std::shared_ptr<const Lengths>>& lengths,
    const ForEach& for_each = one_by_one);

}  // namespace headrace
