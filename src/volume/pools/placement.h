// Which members have an object's shards, as its row records; and which should have them.
#pragma once

#include <functional>

#include "volume/pools/layout.h"
#include "volume/records.h"

namespace headrace::volume {

// The name of a shard's file, in a member's folder. None is ever written twice, so deleting one
// cannot race with writing it.
struct ShardName {
  // None unless `text` gives exactly this.
  static std::optional<ShardName> parse(std::string_view text);
  std::string text() const;
  bool operator==(const ShardName&) const = default;

  Id object = 0;
  Id session = 0;  // That wrote it, for garbage collection.
  unsigned data = 1;
  unsigned index = 0;  // 0 for any copy.
  uint64_t nonce = 0;  // 0 for the object's first upload.
};

struct Holding {
  MemberId member = 0;
  // Both are 0 for the first upload, whose session is in the object's location.
  Id session = 0;
  uint64_t nonce = 0;

  bool operator==(const Holding&) const = default;
};

struct Placement {
  // Throws kCorrupt.
  static Placement decode(std::string_view text);
  std::string encode() const;

  // Of a shard that is held.
  ShardName name_of(const Object& object, unsigned shard) const;
  std::vector<MemberId> members() const;
  // The first if none of its members is left.
  const PoolSpec& pool_in(const Layout& layout) const;

  Scheme scheme;
  std::vector<std::optional<Holding>> holdings;  // One for each shard.
  // If it is only in a host's write cache: that one's name.
  std::string cache;
};

// Up to `count` more members for an object, beside those that are `taken`. They spread over zones
// and hosts, and otherwise follow weighted rendezvous hashing, so a change of members moves little.
std::vector<MemberId> choose_members(const PoolSpec& pool, Id object, size_t count,
                                     const std::function<bool(const MemberSpec&)>& is_eligible,
                                     const std::vector<MemberId>& taken = {});

// Whether no zone or host that the pool claims to survive has too many of them.
bool keeps_claim(const PoolSpec& pool, const std::vector<MemberId>& members);

}  // namespace headrace::volume
