// Where a node gets a block that it lacks.
//
// A block's first node in a zone is the only one that brings it in: from its first node in the
// origin's zone, or from the origin. Further copies come down a tree from there. Each step has a
// level, and a node that is asked at some level uses only those below it. So nodes that disagree
// about the view cannot wait for each other in a circle.
#pragma once

#include <functional>

#include "cluster/view.h"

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

// What a node knows of itself and the others.
struct Standpoint {
  const cluster::Member* self = nullptr;
  std::shared_ptr<const cluster::View> view;
  int64_t now_ms = 0;
  std::function<bool(const cluster::Member&)> is_resting;
};

// `via` stands in for the origin's zone if that was not stated.
Route route_to(const Standpoint& from, const std::string& place, uint64_t index,
               uint32_t highest_level, const std::string& via);

}  // namespace headrace::node
