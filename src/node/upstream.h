// Fetches a block that a node lacks, along its route.
#pragma once

#include "node/route.h"
#include "node/site.h"

namespace headrace::node {

// The nodes that a reader has `passed` count as resting. They must outlast it.
Standpoint standpoint_of(const Site& site, const std::vector<std::string>& passed);

// A time that a queue on the way makes longer. Those with one `kind` are alike when there is none.
struct Timing {
  std::string kind;
  Duration time{};
};

// None if it came from this zone. If the node `is_crowded`, its own fetches explain a late answer.
std::optional<Timing> fetch(Site& site, const Route& route, cluster::BlockRequest request,
                            bool is_crowded, std::span<char> into);

}  // namespace headrace::node
