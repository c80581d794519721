// Which blocks go when a node's cache is full: those of the tenant furthest over its share, and of
// those the least worth among a sample.
#include <cmath>

#include "cache/block_cache.h"
#include "cache/forecast.h"

namespace headrace {
namespace {

constexpr size_t kSampled = 128;
constexpr uint64_t kReadingBytes = 2 * kBlockBytes;
// The index takes what it needs beyond this from the blocks in memory.
constexpr uint64_t kFreeIndexBytes = 32 * kMiB;
// Such a block no longer counts toward its tenant's share.
constexpr Duration kAbandoned = std::chrono::hours(1);

}  // namespace

uint64_t BlockCache::room_in(const Tier& tier) const {
  const uint64_t index = index_bytes_ - std::min(index_bytes_, kFreeIndexBytes);
  if (memory_.used_bytes + index > memory_.capacity_bytes || Clock::now() < tier.resting_until)
    return 0;
  const uint64_t used = tier.used_bytes + (&tier == &memory_ ? index : 0);
  return tier.capacity_bytes - std::min(used, tier.capacity_bytes);
}

Worth BlockCache::worth_of(const Block& block) const {
  const double used = std::chrono::duration<double>(block.used_at.time_since_epoch()).count();
  if (block.is_kept()) return {Worth::kKept, used};
  if (block.is_extra && since(block.used_at) > std::chrono::seconds(5))
    return {Worth::kSpare, used};
  const float seconds =
      options_.next_use ? options_.next_use(block.object->second.name, block.index) : INFINITY;
  if (std::isinf(seconds)) return {Worth::kUnforeseen, used};
  // Epochs repeat nothing, so what was read last is needed last.
  return seconds == kBeyondSight ? Worth{Worth::kBeyondSight, -used}
                                 : Worth{Worth::kPlanned, -seconds};
}

std::pair<BlockCache::Block*, Worth> BlockCache::least_of(const Owner& owner, const Tier* tier) {
  std::pair<Block*, Worth> least;
  const size_t count = owner.blocks.size();
  for (size_t i = 0, found = 0; i < std::min(count, 8 * kSampled) && found < kSampled; ++i) {
    Block* const block = owner.blocks[count <= kSampled ? i : dice_() % count];
    if (block->users > 0 || (tier != nullptr && block->tier != tier)) continue;
    ++found;
    const Worth worth = worth_of(*block);
    if (worth < least.second) least = {block, worth};
  }
  return least;
}

BlockCache::Block* BlockCache::choose_victim(const Owner& asker, uint64_t bytes, const Tier* tier,
                                             Worth worth) {
  const auto load = [](const Owner& owner, uint64_t more) {
    return static_cast<double>(owner.used_bytes + more) / owner.portion.weight;
  };
  std::vector<const Owner*> owners;
  for (const auto& [name, owner] : owners_) {
    if (!owner.blocks.empty()) owners.push_back(&owner);
  }
  std::ranges::sort(owners, {}, [&](const Owner* owner) { return -load(*owner, 0); });
  Block* fair = nullptr;
  Block* any = nullptr;
  for (const Owner* owner : owners) {
    const auto [block, least] = least_of(*owner, tier);
    if (block == nullptr) continue;
    if (least.kind == Worth::kSpare ||
        (least.kind == Worth::kUnforeseen && since(block->used_at) > kAbandoned)) {
      return block;
    }
    const bool is_fair = owner == &asker ? least < worth : load(*owner, 0) > load(asker, 2 * bytes);
    if (fair == nullptr && is_fair) fair = block;
    if (any == nullptr) any = block;
  }
  return fair != nullptr || worth.kind != Worth::kDemanded ? fair : any;
}

bool BlockCache::make_room_in_quota(uint64_t bytes, Owner& asker, const Claim& claim) {
  while (asker.used_bytes + bytes > asker.portion.most_bytes) {
    const auto [victim, least] = least_of(asker, nullptr);
    if (victim == nullptr || least >= std::min(claim.worth, Worth{Worth::kKept})) {
      // What is kept was weighed against the quota when it was asked for, and leaves reads a
      // little.
      const bool is_far_over = asker.used_bytes > asker.portion.most_bytes + kReadingBytes;
      if (claim.worth.kind == Worth::kDemanded) return !is_far_over || victim != nullptr;
      return claim.worth.kind >= Worth::kKept;
    }
    ++evicted_;
    destroy(*victim);
  }
  return true;
}

BlockCache::Tier* BlockCache::make_room(const Block& block, uint64_t bytes, Owner& asker,
                                        const Claim& claim) {
  if (!make_room_in_quota(bytes, asker, claim)) return nullptr;
  const bool is_resting = Clock::now() < disk_.resting_until;
  std::array tiers{&disk_, &memory_};
  if (claim.is_extra) std::swap(tiers[0], tiers[1]);
  if (block.tier != nullptr) tiers = {block.tier, block.tier};
  while (!is_resting || block.tier != &disk_) {
    for (Tier* const tier : tiers) {
      if (room_in(*tier) >= bytes) return tier;
    }
    const bool is_index_large = room_in(disk_) == 0 && disk_.used_bytes < disk_.capacity_bytes;
    const Tier* const from = is_index_large && memory_.used_bytes > 0 ? &memory_ : block.tier;
    Block* const victim = choose_victim(asker, bytes, is_resting ? &memory_ : from, claim.worth);
    if (victim == nullptr) return nullptr;
    ++evicted_;
    destroy(*victim);
  }
  return nullptr;
}

}  // namespace headrace
