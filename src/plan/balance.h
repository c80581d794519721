// Reorders rows so that ranks get equal attention costs, whatever their number.
#pragma once

#include <span>
#include <vector>

#include "plan/packing.h"

namespace headrace {

// The sum of the squares of its segments' lengths.
uint64_t attention_cost(std::span<const Piece> row);

// Which of `costs` goes in each slot. In each group, rows are paired, the heaviest with the
// lightest, then the pairs are, and so on by each prime factor of their number. So every aligned
// stretch of 2, 4, 8... slots is as even as the level below allows. The last group may be short.
std::vector<uint32_t> balanced_order(std::span<const uint64_t> costs, uint32_t group);

}  // namespace headrace
