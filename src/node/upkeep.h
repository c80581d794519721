// Goes round a node's blocks. It hands over those that now belong to another node, and drops the
// copies that nobody asks for any more.
#pragma once

#include "node/site.h"

namespace headrace::node {

class Upkeep {
 public:
  explicit Upkeep(Site& site);

  // Whether the node was told to drain, and has nothing left to hand over.
  bool has_drained() const { return has_drained_; }

 private:
  Duration tick();
  bool hand_over(const cluster::Member& to, const BlockCache::Seen& seen);

  Site& site_;
  bool round_began_draining_ = false;
  bool round_is_quiet_ = true;
  std::atomic<bool> has_drained_{false};
  Ticker ticker_;
};

}  // namespace headrace::node
