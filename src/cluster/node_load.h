// How many reads a client has under way at each node, so that a node with more than its share of
// the blocks, or a slow one, is given fewer.
#pragma once

#include <map>
#include <mutex>

#include "cluster/view.h"

namespace headrace::cluster {

// Thread-safe.
class NodeLoad {
 public:
  // One read, counted while this lives.
  class Read {
   public:
    // Moves the least busy of the first `copies` nodes to the front. The earliest wins a tie.
    Read(NodeLoad& load, Members& nodes, size_t copies);

    ~Read();
    Read(const Read&) = delete;
    Read& operator=(const Read&) = delete;

   private:
    NodeLoad& load_;
    uint64_t node_ = 0;
  };

 private:
  std::mutex mutex_;
  std::map<uint64_t, unsigned> reads_;  // By the node's hash.
};

}  // namespace headrace::cluster
