// What users write of a layout: a configuration file, or flags.
#pragma once

#include "volume/pools/layout.h"

namespace headrace::volume {

// What it leaves out stays as it is. Its members have no ids yet.
struct Wishes {
  std::optional<std::vector<PoolSpec>> pools;  // All of them.
  // From flags. Of each, only the name, the scheme and the places count.
  std::vector<PoolSpec> named_pools;
  std::optional<std::vector<SinkRule>> rules;
  std::optional<Pace> pace;
};

// TOML. Throws kInvalid.
Wishes read_wishes(std::string_view text, const std::string& origin);

// "NAME=PLACE", "NAME=replicas:2:PLACE,PLACE" or "NAME=erasure:4+2:PLACE,...". With no name it is
// "hot". Throws kUsage.
PoolSpec parse_pool(std::string_view text);

}  // namespace headrace::volume
