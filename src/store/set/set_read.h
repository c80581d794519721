// Reads an object from its shards, around those that are lost, slow or damaged.
#pragma once

#include <set>

#include "base/error.h"
#include "store/set/member.h"
#include "store/set/striping.h"

namespace headrace {

struct SetObject {
  std::string name;  // For messages.
  Striping striping;
  std::string sums;
  std::vector<ShardFile> shards;
};

// Fills `out` from `offset`. While they answer, it reads only the shards that have those bytes, and
// of copies the nearest. Throws kCorrupt if too few are left. Either way it adds to `damaged` the
// shards that it has found absent or wrong, on members that answer.
void read_set(const std::shared_ptr<const SetObject>& object, uint64_t offset, std::span<char> out,
              std::set<unsigned>& damaged);

// Throws kNotFound, or kCorrupt if it has another size.
std::shared_ptr<Reader> open_shard(const SetObject& object, unsigned shard);

// Whether the failure is the shard's own, and not its member's.
bool is_damage(const Error& failure);

}  // namespace headrace
