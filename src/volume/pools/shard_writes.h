// Puts an object's shards on the members of a pool.
#pragma once

#include "store/set/encoding.h"
#include "volume/pools/members.h"

namespace headrace::volume {

struct ShardWrites {
  std::string pool;
  // What is kept. Afterwards it has what is durable too.
  Placement placement;
  std::map<unsigned, MemberId> targets;  // By shard.
  // In the new files' names, unless they are the object's first.
  Id session = 0;
  uint64_t nonce = 0;
  // So many shards are waited for. Up to then even members that have lately failed are tried.
  size_t least = 0;
  // Whether another member may stand in for one that fails.
  bool has_substitutes = true;
  uint64_t step_bytes = kNever;  // See WriteSteps.
};

// Returns the first failure. A shard counts only if its member was still active once it had it.
std::optional<Error> write_shards(const Members& members, const Object& object,
                                  const std::shared_ptr<const Encoding>& encoding,
                                  ShardWrites& writes);

// For a new object, in the first pool: sets its sums and placement. Returns whether it has all its
// shards, and throws kIo, with ENOSPC or EHOSTDOWN, if it has fewer than the pool demands.
bool upload_shards(const Members& members, Object& object, const Buffer& bytes);

// Deletes the shards of `placement` that `kept` lacks, as far as that takes a few seconds. What it
// leaves is garbage collection's.
void discard_shards(const Members& members, const Object& object, const Placement& placement,
                    const Placement& kept);

}  // namespace headrace::volume
