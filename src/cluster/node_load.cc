#include "cluster/node_load.h"

#include <algorithm>
#include <span>

namespace headrace::cluster {

NodeLoad::Read::Read(NodeLoad& load, Members& nodes, size_t copies) : load_(load) {
  const std::lock_guard lock(load_.mutex_);
  const auto least =
      std::ranges::min_element(std::span(nodes).first(std::min(copies, nodes.size())), {},
                               [this](const Member* node) { return load_.reads_[node->hash]; });
  node_ = (*least)->hash;
  ++load_.reads_[node_];
  std::ranges::rotate(std::span(nodes).begin(), least, least + 1);
}

NodeLoad::Read::~Read() {
  const std::lock_guard lock(load_.mutex_);
  --load_.reads_[node_];
}

}  // namespace headrace::cluster
