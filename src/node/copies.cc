#include "node/copies.h"

#include <algorithm>

#include "base/integers.h"

namespace headrace::node {
namespace {

constexpr uint64_t kReadersOfCopy = 8;
// With so many blocks on each node the load is even, and more copies would add no capacity.
constexpr uint64_t kBlocksOfNode = 128;

}  // namespace

uint32_t copies_for_readers(uint32_t readers, uint64_t blocks, uint64_t nodes, uint32_t most) {
  const uint64_t copies =
      std::min({divide_up(readers, kReadersOfCopy), nodes,
                divide_up(nodes * kBlocksOfNode, std::max<uint64_t>(blocks, 1)), uint64_t{most}});
  return static_cast<uint32_t>(std::max<uint64_t>(copies, 1));
}

uint32_t copies_for_heat(float heat, uint32_t copies, uint32_t reads_per_copy, uint32_t most) {
  if (reads_per_copy == 0) return copies;
  // One node sees only its part of the readers.
  const double wanted = static_cast<double>(heat) * copies / reads_per_copy;
  return wanted < copies + 0.125 ? copies
                                 : static_cast<uint32_t>(std::min<double>(wanted + 1, most));
}

}  // namespace headrace::node
