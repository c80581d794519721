// Where a node gets a block that it lacks.
//
// A block's first node in a zone is the only one that brings it in: from its first node in the
// origin's zone, or from the origin. Further copies come down a tree from there. Each step has a
// level, and a node that is asked at some level uses only those below it. So nodes that disagree
// about the view cannot wait for each other in a circle.
#pragma once

#include "node/site.h"

namespace headrace::node {

inline constexpr uint32_t kAnyLevel = 64;

struct Route {
  static constexpr uint32_t kOrigin = 0;
  static constexpr uint32_t kOtherZone = 1;

  uint32_t level = kOrigin;
  std::shared_ptr<const cluster::View> view;
  // These may have it from before the view changed. Asking them makes them fetch nothing.
  cluster::Members holders;
  cluster::Members nodes;  // To ask in turn, before the origin.
  bool crosses_zones = false;
  bool is_extra = false;  // This node is not among those that always have the block.
};

// `via` stands in for the origin's zone if that was not stated.
Route route_to(const Site& site, const BlockCache::Pin& block, uint32_t highest_level,
               const std::string& via);

// A time that a queue on the way makes longer. Those with one `kind` are alike when there is none.
struct Timing {
  std::string kind;
  Duration time{};
};

// None if it came from this zone. If the node `is_crowded`, its own fetches explain a late answer.
std::optional<Timing> fetch(Site& site, const Route& route, cluster::BlockRequest request,
                            bool is_crowded, std::span<char> into);

}  // namespace headrace::node
