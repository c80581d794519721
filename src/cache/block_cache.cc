#include "cache/block_cache.h"

#include <cmath>

#include "base/error.h"
#include "base/settings.h"
#include "cache/page.h"

namespace headrace {
namespace {

constexpr double kHeatHalfLifeSeconds = 2;
// After this a block may have left the kernel's memory, or rotted.
constexpr Duration kColdAfter = std::chrono::seconds(60);
constexpr Duration kDiskRest = std::chrono::seconds(30);
constexpr Duration kChargedWithin = std::chrono::seconds(30);
constexpr uint64_t kIndexBytesOfBlock = 320;
constexpr uint64_t kVerifiedAtOnce = 256 * kKiB;

uint64_t index_bytes_of(const ObjectVersion& object) {
  return 256 + object.place.size() + object.version.size();
}

}  // namespace

// Removing a file is slow, so it waits until the lock is let go.
class BlockCache::Lock {
 public:
  explicit Lock(BlockCache& cache) : cache_(cache) { cache_.mutex_.lock(); }
  ~Lock() {
    const auto freed = std::exchange(cache_.freed_, {});
    cache_.mutex_.unlock();
    for (const auto& [shelf, slot] : freed) shelf->free(slot);
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  BlockCache& cache_;
};

const ObjectVersion& BlockCache::Pin::object() const { return block_->object->first; }
uint64_t BlockCache::Pin::name() const { return block_->object->second.name; }
uint64_t BlockCache::Pin::index() const { return block_->index; }

bool BlockCache::Block::is_kept() const {
  return std::ranges::any_of(
      holds, [](const Hold& hold) { return hold.account->keeps && hold.account->is_live; });
}

uint32_t BlockCache::Block::copies() const {
  uint32_t most = 1;
  for (const Hold& hold : holds) {
    if (hold.account->is_live) most = std::max<uint32_t>(most, hold.account->copies);
  }
  return most;
}

void BlockCache::Block::count_holds() {
  std::erase_if(holds, [](const Hold& hold) { return !hold.account->is_live; });
  if (uncharged != 0 && since(used_at) > kChargedWithin) uncharged = 0;
  for (Hold& hold : holds) {
    hold.account->moved_bytes += bytes_of(uncharged & hold.slices, bytes());
    uncharged &= ~hold.slices;
    const uint64_t held = is_dropped ? 0 : bytes_of(hold.slices & present, bytes());
    hold.account->held_bytes += held - hold.counted_bytes;
    hold.counted_bytes = static_cast<uint32_t>(held);
  }
}

BlockCache::BlockCache(BlockCacheOptions options)
    : options_(std::move(options)),
      memory_{BlockShelf(""), options_.memory_bytes},
      disk_{BlockShelf(options_.folder), options_.folder.empty() ? 0 : options_.disk_bytes} {
  if (options_.folder.empty()) return;
  scanner_.emplace([this] {
    try {
      disk_.shelf.scan([this](uint64_t slot, const BlockLabel& label) { adopt(slot, label); });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it was stopped.
    }
    return std::chrono::years(100);
  });
}

void BlockCache::adopt(uint64_t slot, const BlockLabel& label) {
  const Lock lock(*this);
  Block& block = find(label.object, label.index);
  if (block.tier != nullptr || room_in(disk_) < BlockShelf::cost_of(label.present, block.bytes())) {
    freed_.emplace_back(&disk_.shelf, slot);
    if (block.tier == nullptr && block.users == 0) destroy(block);
    return;
  }
  block.tier = &disk_;
  block.slot = slot;
  assign(block, &owner_named(label.tenant));
  allot(block, label.present);
  block.present = label.present;
  block.count_holds();
}

BlockCache::Block& BlockCache::find(const ObjectVersion& object, uint64_t index) {
  const auto [found, is_new] = objects_.try_emplace(object);
  if (is_new) {
    found->second.name = object_name("", object.place);
    index_bytes_ += index_bytes_of(object);
  }
  Block*& listed = found->second.blocks[index];
  if (listed == nullptr) {
    auto block =
        std::make_unique<Block>(Block{.object = found, .index = index, .used_at = Clock::now()});
    listed = block.get();
    blocks_[listed] = std::move(block);
    ++found->second.users;
    index_bytes_ += kIndexBytesOfBlock;
  }
  return *listed;
}

BlockCache::Pin BlockCache::pin_of(Block& block) {
  ++block.users;
  Pin pin;
  pin.block_ = {&block, [this](Block* released) { release(*released); }};
  return pin;
}

BlockCache::Pin BlockCache::pin(const ObjectVersion& object, uint64_t index) {
  const Lock lock(*this);
  return pin_of(find(object, index));
}

void BlockCache::release(Block& block) {
  const Lock lock(*this);
  if (--block.users > 0) return;
  if (block.is_dropped || block.present == 0) {
    destroy(block);
  } else if (block.allotted != block.present) {
    allot(block, block.present);
  }
}

BlockCache::Owner& BlockCache::owner_named(const std::string& name) {
  return owners_.try_emplace(name, Owner{.name = name}).first->second;
}

void BlockCache::assign(Block& block, Owner* owner) {
  if (Owner* const old = block.owner) {
    old->used_bytes -= block.cost();
    old->blocks[block.position] = old->blocks.back();
    old->blocks[block.position]->position = block.position;
    old->blocks.pop_back();
  }
  block.owner = owner;
  if (owner == nullptr) return;
  owner->used_bytes += block.cost();
  block.position = owner->blocks.size();
  owner->blocks.push_back(&block);
}

void BlockCache::allot(Block& block, Slices slices) {
  const uint64_t before = block.cost();
  block.allotted = slices;
  block.tier->used_bytes += block.cost() - before;
  block.owner->used_bytes += block.cost() - before;
}

void BlockCache::unlist(Block& block) {
  if (std::exchange(block.is_dropped, true)) return;
  block.object->second.blocks.erase(block.index);
  block.count_holds();
  for (const Hold& hold : block.holds) {
    if (hold.account->keeps && (hold.slices & block.present) != 0) hold.account->has_lost = true;
  }
}

void BlockCache::destroy(Block& block) {
  unlist(block);
  if (block.tier != nullptr) {
    allot(block, 0);
    assign(block, nullptr);
    freed_.emplace_back(&block.tier->shelf, block.slot);
  }
  index_bytes_ -= kIndexBytesOfBlock;
  if (--block.object->second.users == 0) {
    index_bytes_ -= index_bytes_of(block.object->first);
    objects_.erase(block.object);
  }
  blocks_.erase(&block);
}

void BlockCache::drop(const Pin& pin, bool is_damaged) {
  const Lock lock(*this);
  if (is_damaged && !pin.block_->is_dropped) ++damaged_;
  unlist(*pin.block_);
}

bool BlockCache::is_dropped(const Pin& pin) {
  const Lock lock(*this);
  return pin.block_->is_dropped;
}

Slices BlockCache::missing(const Pin& pin, Slices wanted) {
  const Lock lock(*this);
  return wanted & ~pin.block_->present;
}

BlockCache::Look BlockCache::look(const Pin& pin, Interval range, bool is_client) {
  const Slices wanted = slices_of(range);
  const Lock lock(*this);
  Block& block = *pin.block_;
  const Duration idle = since(block.used_at);
  block.used_at += idle;
  if (idle > kColdAfter && block.tier == &disk_) block.warm = 0;
  double heat = block.heat * std::exp2(-seconds_of(idle) / kHeatHalfLifeSeconds);
  if (is_client) {
    heat += static_cast<double>(range.size()) /
            static_cast<double>(bytes_of(block.present | wanted, block.bytes()));
  }
  block.heat = static_cast<float>(heat);
  return {wanted & ~block.present, (wanted & block.present & ~block.warm) != 0, block.heat,
          block.copies()};
}

bool BlockCache::reserve(const Pin& pin, Slices slices, const Claim& claim) {
  const Lock lock(*this);
  Block& block = *pin.block_;
  const uint64_t more = BlockShelf::cost_of(block.allotted | slices, block.bytes()) - block.cost();
  if (more == 0) return true;
  if (block.tier == &disk_ && Clock::now() < disk_.resting_until) {
    unlist(block);
    throw Error(Code::kIo, "the cache's disk is failing");
  }
  Owner& asker = owner_named(claim.tenant);
  Tier* const tier = make_room(block, more, asker, claim);
  if (tier == nullptr) return false;
  if (block.tier == nullptr) {
    block.tier = tier;
    block.slot = tier->shelf.new_slot();
    block.is_extra = claim.is_extra;
    assign(block, &asker);
  }
  allot(block, block.allotted | slices);
  return true;
}

void BlockCache::write(const Pin& pin, uint64_t offset, std::string_view bytes, bool is_relayed) {
  Block& block = *pin.block_;
  const Slices slices = slices_of({offset, offset + bytes.size()});
  try {
    const BlockFile file = block.tier->shelf.open(block.slot, block.bytes(), true);
    file.write(offset, bytes);
    BlockLabel label{pin.object(), block.index};
    {
      const Lock lock(*this);
      label.present = block.present |= slices;
      label.tenant = block.owner->name;
      block.warm |= slices;
      if (is_relayed) block.uncharged |= slices;
      block.used_at = Clock::now();
      block.count_holds();
    }
    if (block.tier == &disk_) file.write_label(label);
  } catch (const Error& problem) {
    const Lock lock(*this);
    if (block.tier->resting_until == Clock::time_point())
      warn(fmt::format("the cache cannot take blocks for now: {}", problem.what()));
    if (block.tier == &disk_) disk_.resting_until = Clock::now() + kDiskRest;
    unlist(block);
    throw Error(Code::kIo, "{}", problem.what());
  }
}

BlockFile BlockCache::open(const Pin& pin, Interval range, bool is_client) {
  Block& block = *pin.block_;
  if (is_client) {
    const Lock lock(*this);
    for (Hold& hold : block.holds) {
      const Slices fresh = slices_of(range) & hold.slices & ~hold.read;
      hold.read |= fresh;
      hold.account->read_bytes += bytes_of(fresh, block.bytes());
    }
  }
  return block.tier->shelf.open(block.slot, block.bytes(), false);
}

bool BlockCache::verify(const Pin& pin, Interval range) {
  const Slices slices = slices_of(range);
  const Interval whole = span_of(slices, pin.bytes());
  try {
    const BlockFile file = open(pin, range, false);
    for (uint64_t at = whole.begin; at < whole.end; at += kVerifiedAtOnce)
      file.read({at, std::min(at + kVerifiedAtOnce, whole.end)});
  } catch (const Error&) {
    drop(pin, true);
    return false;
  }
  const Lock lock(*this);
  pin.block_->warm |= slices;
  return true;
}

void BlockCache::hold(const Pin& pin, Slices slices, const std::shared_ptr<Account>& account,
                      const Claim& claim) {
  const Lock lock(*this);
  Block& block = *pin.block_;
  if (account->keeps) {
    if (block.owner != nullptr && !block.is_kept()) assign(block, &owner_named(claim.tenant));
    block.is_extra = claim.is_extra;
    block.was_kept = true;
  }
  auto hold = std::ranges::find(block.holds, account, &Hold::account);
  if (hold == block.holds.end()) hold = block.holds.insert(hold, {account});
  hold->slices |= slices;
  block.count_holds();
}

void BlockCache::set_portions(const std::map<std::string, Portion>& portions) {
  const Lock lock(*this);
  for (const auto& [name, portion] : portions) owner_named(name).portion = portion;
}

BlockCache::Usage BlockCache::usage() {
  const Lock lock(*this);
  Usage usage{memory_.used_bytes, disk_.used_bytes, 0, evicted_, damaged_};
  for (const auto& [name, owner] : owners_) {
    usage.blocks += owner.blocks.size();
    usage.tenant_bytes[name] = owner.used_bytes;
  }
  return usage;
}

std::vector<BlockCache::Seen> BlockCache::survey(size_t count) {
  std::vector<Seen> seen;
  seen.reserve(count);
  const Lock lock(*this);
  for (auto object = objects_.lower_bound(surveyed_.first); object != objects_.end(); ++object) {
    const auto& blocks = object->second.blocks;
    for (auto at = blocks.lower_bound(object->first == surveyed_.first ? surveyed_.second : 0);
         at != blocks.end(); ++at) {
      Block& block = *at->second;
      if (block.present == 0) continue;
      if (seen.size() == count) {
        surveyed_ = {object->first, block.index};
        return seen;
      }
      block.count_holds();
      seen.push_back({pin_of(block), block.present, block.owner->name, block.is_extra,
                      block.was_kept, block.copies(), since(block.used_at)});
    }
  }
  surveyed_ = {};
  return seen;
}

}  // namespace headrace
