// Presents an MDS shard as the two files of a Megatron pair, with a document for each sample.
#pragma once

#include <memory>

#include "dataset/mds_map.h"

namespace headrace {

struct MdsPair {
  std::shared_ptr<const Reader> tokens;  // Gathered from the shard.
  std::shared_ptr<const Reader> index;   // Computed from the map.
};

// With a `column`, a read checks the type and shape that each of its samples declares, which the
// map only assumes.
MdsPair as_pair(std::shared_ptr<const Reader> file, std::shared_ptr<const MdsMap> map,
                TokenType type, std::optional<MdsColumn> column);

// The stretch of the shard that holds `tokens`, which must not be empty.
Interval stored_bytes(const MdsMap& map, Interval tokens, size_t width);

}  // namespace headrace
