// One rank's view of the state being saved, and the files that it makes of its share.
#pragma once

#include "checkpoint/manifest.h"
#include "checkpoint/safetensors.h"

namespace headrace::checkpoint {

// A tensor, or a part of one, that this rank holds.
struct Piece {
  size_t entry = 0;
  Box box;
  // Pieces that are spread over the ranks in the same way have one kind. Kinds count from 0.
  size_t kind = 0;
};

struct Snapshot {
  std::vector<Entry> entries;
  std::vector<Piece> pieces;
  Configs configs;
  std::string own;  // JSON that is this rank's alone, or nothing.
};

// Throws kUsage for one that no checkpoint can hold.
void check(const Snapshot& snapshot);

// A digest for each kind. Ranks that have the same one are replicas for its pieces.
std::vector<std::string> kinds_of(const Snapshot& snapshot);

// This rank's place among the replicas of a kind. By default it writes all, and with a count of 0
// nothing.
struct Share {
  uint32_t index = 0;
  uint32_t count = 1;
};

// A safetensors file, before it is filled.
struct ShardPlan {
  std::string name;
  std::string group;
  std::string header;
  std::vector<Stored> tensors;
  std::vector<size_t> pieces;  // For each tensor, its number in the snapshot.

  uint64_t bytes() const;
};

// Of these pieces, in the snapshot's order as far as alignment allows.
ShardPlan plan_shard(std::string name, const Snapshot& snapshot, std::vector<size_t> pieces);

// One for each group. Replicas deal the pieces out evenly by bytes, each by the same rule.
std::vector<ShardPlan> plan_shards(const Snapshot& snapshot, std::span<const Share> shares,
                                   uint32_t rank);

}  // namespace headrace::checkpoint
