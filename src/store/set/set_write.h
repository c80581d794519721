// Writes an object's shards to their members, all at once.
#pragma once

#include "base/error.h"
#include "store/set/encoding.h"
#include "store/set/member.h"

namespace headrace {

struct SetWrite {
  std::shared_ptr<const Encoding> encoding;
  // By their numbers. Those with no member are not written. Afterwards it has the durable ones.
  std::vector<ShardFile> shards;
  // Once so many are durable, one that is very late may be left out.
  size_t least = kNever;
  // Where a shard goes whose member has failed or is very late, if anywhere. Its entry in `shards`
  // is empty during the call.
  std::function<ShardFile(unsigned number)> substitute;
  // A member is very late after this, and four times what it usually takes.
  Duration patience = std::chrono::seconds(10);
  uint64_t step_bytes = kNever;  // See WriteSteps.
};

// Returns the first failure. It throws only if it is interrupted.
std::optional<Error> write_set(SetWrite& write);

}  // namespace headrace
