// A node's cache: blocks in memory and on a disk, shared fairly by tenants.
//
// Unlike the host cache it has one owner, so its index is in memory, and it knows who brought each
// block and why. It is told next uses, and knows no plans.
#pragma once

#include <map>
#include <mutex>
#include <random>
#include <unordered_map>

#include "base/ticker.h"
#include "cache/block_shelf.h"

namespace headrace {

// What one intent has cost and gained on this node.
struct Account {
  std::atomic<uint64_t> moved_bytes{0};
  std::atomic<uint64_t> read_bytes{0};  // Of those held for it, each counted once.
  std::atomic<uint64_t> held_bytes{0};
  std::atomic<bool> is_live{true};
  std::atomic<bool> has_lost{false};  // A block that it keeps has gone.
  std::atomic<uint32_t> copies{1};
  bool keeps = true;  // Or else its blocks stay by their next use.
};

// The lowest is evicted first.
struct Worth {
  enum Class : std::uint8_t { kSpare, kUnforeseen, kBeyondSight, kPlanned, kKept, kDemanded };

  Class kind = kDemanded;
  double order = 0;

  auto operator<=>(const Worth&) const = default;
};

struct BlockCacheOptions {
  std::string folder;
  uint64_t disk_bytes = 0;
  uint64_t memory_bytes = 0;
  // Seconds until any job uses a block: kBeyondSight if one reads its object, or else infinity.
  // It is called under the cache's lock.
  std::function<float(uint64_t name, uint64_t index)> next_use;
};

// Thread-safe. Pins must not outlive it.
class BlockCache {
  struct Block;

 public:
  // A block, perhaps empty, which is not evicted while a copy of this lives.
  class Pin {
   public:
    const ObjectVersion& object() const;
    uint64_t name() const;  // A hash of its place.
    uint64_t index() const;
    uint64_t bytes() const { return object().bytes_in(index()); }
    const void* identity() const { return block_.get(); }

   private:
    friend class BlockCache;
    std::shared_ptr<Block> block_;
  };

  struct Claim {
    std::string tenant;
    Worth worth;            // It evicts only what is worth less, or is over its tenant's share.
    bool is_extra = false;  // A copy beyond those that placement asks for. Memory suits it.
  };

  struct Look {
    Slices missing = 0;
    bool is_cold = false;  // Reading it may wait for the disk, and should `verify` first.
    float heat = 0;        // About how many times it was read in the last seconds.
    uint32_t copies = 1;   // The most that an intent asks for.
  };

  struct Portion {
    double weight = 1;
    uint64_t most_bytes = kNever;
  };

  struct Usage {
    uint64_t memory_bytes = 0;
    uint64_t disk_bytes = 0;
    uint64_t blocks = 0;
    uint64_t evicted = 0;
    uint64_t damaged = 0;
    std::map<std::string, uint64_t> tenant_bytes;
  };

  struct Seen {
    Pin pin;
    Slices present = 0;
    std::string tenant;
    bool is_extra = false;
    bool was_kept = false;
    uint32_t copies = 1;
    Duration idle{};
  };

  // What the folder has is found in the background.
  explicit BlockCache(BlockCacheOptions options);

  const BlockCacheOptions& options() const { return options_; }

  Pin pin(const ObjectVersion& object, uint64_t index);

  Slices missing(const Pin& pin, Slices wanted);
  // For a read that is about to be made. A client's adds to the heat.
  Look look(const Pin& pin, Interval range, bool is_client);

  // Makes room for slices. False if there is none. Throws, and drops the block, if its disk fails.
  bool reserve(const Pin& pin, Slices slices, const Claim& claim);
  // Whole slices that were reserved. If it throws, the block is dropped. Those that are
  // `relayed` are charged to the intent that holds them, or does so in a moment.
  void write(const Pin& pin, uint64_t offset, std::string_view bytes, bool is_relayed = false);

  // Of a range that is present.
  BlockFile open(const Pin& pin, Interval range, bool is_client);
  // Reads a range that is present. If it is damaged, drops the block and returns false.
  bool verify(const Pin& pin, Interval range);
  // Later pins find it empty.
  void drop(const Pin& pin, bool is_damaged = false);
  bool is_dropped(const Pin& pin);

  // From now on these slices are also there for an intent.
  void hold(const Pin& pin, Slices slices, const std::shared_ptr<Account>& account,
            const Claim& claim);

  void set_portions(const std::map<std::string, Portion>& portions);
  Usage usage();

  // The next `count` blocks of a round of them all. Fewer when the round ends.
  std::vector<Seen> survey(size_t count);

 private:
  struct Hold {
    std::shared_ptr<Account> account;
    Slices slices = 0;
    Slices read = 0;
    uint32_t counted_bytes = 0;
  };
  struct Tier {
    BlockShelf shelf;
    uint64_t capacity_bytes = 0;
    uint64_t used_bytes = 0;
    Clock::time_point resting_until;
  };
  struct Owner {
    std::string name;
    Portion portion;
    uint64_t used_bytes = 0;
    std::vector<Block*> blocks;
  };
  struct Object {
    uint64_t name = 0;
    size_t users = 0;  // Blocks, dropped ones included.
    std::map<uint64_t, Block*> blocks;
  };
  using Objects = std::map<ObjectVersion, Object>;
  struct Block {
    Objects::iterator object;
    uint64_t index = 0;
    Tier* tier = nullptr;
    uint64_t slot = 0;
    Owner* owner = nullptr;
    size_t position = 0;  // Among its owner's.
    Slices allotted = 0;
    Slices present = 0;
    Slices warm = 0;
    Slices uncharged = 0;
    uint32_t users = 0;
    float heat = 0;
    bool is_extra = false;
    bool was_kept = false;
    bool is_dropped = false;
    Clock::time_point used_at;
    std::vector<Hold> holds;

    uint64_t bytes() const { return object->first.bytes_in(index); }
    uint64_t cost() const { return BlockShelf::cost_of(allotted, bytes()); }
    bool is_kept() const;
    uint32_t copies() const;
    void count_holds();
  };
  class Lock;

  // These need the lock.
  Block& find(const ObjectVersion& object, uint64_t index);
  Pin pin_of(Block& block);
  Owner& owner_named(const std::string& name);
  static void assign(Block& block, Owner* owner);
  static void allot(Block& block, Slices slices);
  static void unlist(Block& block);
  void destroy(Block& block);

  // block_eviction.cc
  uint64_t room_in(const Tier& tier) const;
  bool make_room_in_quota(uint64_t bytes, Owner& asker, const Claim& claim);
  Tier* make_room(const Block& block, uint64_t bytes, Owner& asker, const Claim& claim);
  Worth worth_of(const Block& block) const;
  std::pair<Block*, Worth> least_of(const Owner& owner, const Tier* tier);
  Block* choose_victim(const Owner& asker, uint64_t bytes, const Tier* tier, Worth worth);

  void release(Block& block);
  void adopt(uint64_t slot, const BlockLabel& label);

  BlockCacheOptions options_;
  std::mutex mutex_;
  Tier memory_;
  Tier disk_;
  Objects objects_;
  std::unordered_map<const Block*, std::unique_ptr<Block>> blocks_;
  std::map<std::string, Owner> owners_;
  uint64_t index_bytes_ = 0;
  uint64_t evicted_ = 0;
  uint64_t damaged_ = 0;
  std::vector<std::pair<const BlockShelf*, uint64_t>> freed_;  // Until the lock is let go.
  std::pair<ObjectVersion, uint64_t> surveyed_;
  std::minstd_rand dice_{std::random_device()()};
  std::optional<Ticker> scanner_;
};

}  // namespace headrace
