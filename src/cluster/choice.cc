#include "cluster/choice.h"

#include <algorithm>

namespace headrace::cluster {
namespace {

// Ranks that read the same bytes are neighbours, or a stride apart. The sum of a rank's digits
// spreads both kinds evenly, where the rank itself would send a stride of `copies` to one node.
size_t copy_for(uint64_t rank, uint64_t index, size_t copies) {
  for (; rank > 0 && copies > 1; rank /= copies) index += rank % copies;
  return index % copies;
}

}  // namespace

Members with_own_copy_first(Members nodes, uint64_t turn, uint64_t index, size_t copies,
                            bool has_turned_hot) {
  copies = std::min(copies, nodes.size());
  if (copies == 0) return nodes;
  const size_t spared = has_turned_hot && copies > 2 ? 1 : 0;
  const auto own =
      nodes.begin() + static_cast<ptrdiff_t>(spared + copy_for(turn, index, copies - spared));
  std::rotate(nodes.begin(), own, own + 1);
  return nodes;
}

}  // namespace headrace::cluster
