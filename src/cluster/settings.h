// How a client finds the cluster, and who it is there.
#pragma once

#include <vector>

#include "cluster/wire.h"

namespace headrace::cluster {

// As users give them, by flag or argument. What is empty comes from the environment.
struct ClusterSettings {
  std::string nodes;  // URLs, with commas between; or "none".
  std::string zone;
  std::string access_key;
  std::string ca_file;
};

struct ClientOptions {
  std::vector<Url> nodes;  // Empty if there is no cluster.
  std::string zone;
  Key key;
  std::string ca_file;
};

// Throws kUsage.
ClientOptions resolve(const ClusterSettings& settings);

// The parts of a list with commas, without the space around them.
std::vector<std::string> split_list(std::string_view text);

}  // namespace headrace::cluster
