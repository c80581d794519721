// How many copies of a block its readers call for. Both are bounded by `most`.
#pragma once

#include <cstdint>

namespace headrace::node {

// Of a set of `blocks` on so many `nodes`, whose readers are announced.
uint32_t copies_for_readers(uint32_t readers, uint64_t blocks, uint64_t nodes, uint32_t most);

// Of a block that has this `heat` on one of the `copies` that its readers know of. It is those
// unless the block has turned hot.
uint32_t copies_for_heat(float heat, uint32_t copies, uint32_t reads_per_copy, uint32_t most);

}  // namespace headrace::node
