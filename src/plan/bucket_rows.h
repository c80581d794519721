// Sorts a window's pieces into the buckets of a run that has some: by group, and then by length.
#pragma once

#include "plan/packing.h"
#include "plan/treatment.h"

namespace headrace {

// The rows of each bucket.
std::vector<uint64_t> count_by_bucket(std::span<const Piece> pieces, const Treatment& treatment,
                                      const Lengths& lengths);
// In the order of their buckets.
PackedRows pack_by_bucket(std::vector<Piece> pieces, const Treatment& treatment,
                          const Lengths& lengths, uint64_t key);

}  // namespace headrace
