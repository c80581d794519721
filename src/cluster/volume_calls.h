// Calls to the nodes' routes for volumes. Any node that has the place can take any of them, and
// each is safe to send twice.
#pragma once

#include "cluster/client.h"

namespace headrace::cluster {

// Of a file that one request can carry, and of a larger one's parts.
inline constexpr uint64_t kPartBytes = 4 * kMiB;

struct VolumeCall {
  std::string method = "GET";
  std::string route;  // After /v1/.
  std::string place;
  std::string parameters;  // Each after a '&'.
  std::string_view body;
  uint64_t spread = kNever;  // Calls that differ in it go to different nodes.
};

// While nodes are down or cannot reach the catalog, it tries the others, for 30 s. `is_in_doubt` is
// set once an attempt may have been carried out and not answered.
Field call_nodes(Client& client, const VolumeCall& call, bool* is_in_doubt = nullptr);

}  // namespace headrace::cluster
