// Opens a folder of Mosaic MDS shards that has no manifest.
#pragma once

#include "dataset/dataset.h"
#include "dataset/mds_index.h"

namespace headrace {

// Tokens that nothing vouches for: a Megatron pair or an MDS shard.
struct BareShard {
  Place place;     // The pair's prefix, or the shard.
  ShardInfo info;  // Its digest covers samples only.
  Shard shard;
};

struct MdsFolder {
  std::string column;
  std::vector<BareShard> shards;  // At least one, all with one type of token.
};

// The index.json that `place` is or holds.
std::optional<Place> find_mds_index(const Place& place);

// Reads the start of every shard. Where a sample's size does not give away its tokens' place, it
// reads the start of every sample, and refuses if that means fetching over `most_fetched_bytes`.
MdsFolder open_mds(const Place& index, const MdsChoice& choice, uint64_t most_fetched_bytes);

}  // namespace headrace
