// Reorders rows so that ranks get equal costs, whatever their number.
#pragma once

#include <span>
#include <vector>

#include "plan/packing.h"

namespace headrace {

// The sum of the squares of its segments' lengths.
uint64_t attention_cost(std::span<const Piece> row);

// Of each row: that, and the nanoseconds of decoding its media. A unit of the first takes a large
// model about as long.
std::vector<uint64_t> row_costs(const PackedRows& rows, const Lengths& lengths);

// Which of `costs` goes in each slot. In each group, rows are paired, the heaviest with the
// lightest, then the pairs are, and so on by each prime factor of their number. So every aligned
// stretch of 2, 4, 8... slots is as even as the level below allows. The last group may be short.
std::vector<uint32_t> balanced_order(std::span<const uint64_t> costs, uint32_t group);

}  // namespace headrace
