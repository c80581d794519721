#include "volume/pools/shard_writes.h"

#include "base/text.h"
#include "store/set/errands.h"
#include "store/set/set_write.h"

namespace headrace::volume {
namespace {

constexpr Duration kLongestDiscarding = std::chrono::seconds(3);

class ShardWriter {
 public:
  ShardWriter(const Members& members, const Object& object, ShardWrites& writes)
      : members_(members), object_(object), writes_(writes), layout_(members.layout()) {
    for (const auto& [shard, member] : writes.targets) tried_.insert(member);
    for (const MemberId member : writes.placement.members()) tried_.insert(member);
  }

  std::optional<Error> run(const std::shared_ptr<const Encoding>& encoding) {
    std::optional<Error> first;
    while (!writes_.targets.empty()) {
      const std::optional<Error> failure = write(encoding);
      if (!first) first = failure;
      layout_ = members_.layout(kLayoutLife);
      for (const auto& [shard, member] : std::exchange(writes_.targets, {})) {
        const std::optional<Holding>& holding = writes_.placement.holdings[shard];
        const MemberSpec* const now = holding ? layout_->find(holding->member) : nullptr;
        if (!holding || (now != nullptr && now->is_active())) continue;
        if (const auto other = substitute(shard)) writes_.targets[shard] = *other;
      }
    }
    return first;
  }

 private:
  ShardFile assign(unsigned shard, MemberId member) {
    writes_.placement.holdings[shard] = Holding{member, writes_.session, writes_.nonce};
    const MemberSpec* const spec = layout_->find(member);
    if (spec == nullptr) return {};
    return {&members_.open(*spec), writes_.placement.name_of(object_, shard).text()};
  }

  std::optional<Error> write(const std::shared_ptr<const Encoding>& encoding) {
    SetWrite set{encoding, std::vector<ShardFile>(writes_.placement.holdings.size())};
    for (const auto& [shard, member] : writes_.targets) set.shards[shard] = assign(shard, member);
    if (const ShardFile& only = set.shards[0]; layout_->is_plain() && only.member != nullptr) {
      put_pieces(only.member->folder() / only.name, encoding->pieces_of(0));
      return std::nullopt;
    }
    const size_t kept = writes_.placement.members().size() - writes_.targets.size();
    set.least = writes_.least - std::min(writes_.least, kept);
    set.step_bytes = writes_.step_bytes;
    std::vector<std::optional<Holding>>& holdings = writes_.placement.holdings;
    set.substitute = [&](unsigned shard) {
      const std::optional<Holding> before = holdings[shard];
      if (const auto other = substitute(shard)) return assign(shard, *other);
      given_up_[shard] = before;
      return ShardFile();
    };
    std::optional<Error> failure = write_set(set);
    for (const auto& [shard, member] : writes_.targets) {
      // One that was very late may have been waited for after all.
      if (!holdings[shard]) holdings[shard] = given_up_[shard];
      if (set.shards[shard].member == nullptr) holdings[shard].reset();
    }
    return failure;
  }

  // It takes the shard from its member, and reserves the other.
  std::optional<MemberId> substitute(unsigned shard) {
    Placement& placement = writes_.placement;
    placement.holdings[shard].reset();
    const PoolSpec* const pool = layout_->pool_named(writes_.pool);
    if (!writes_.has_substitutes || pool == nullptr) return std::nullopt;
    const std::vector<MemberId> taken = placement.members();
    for (const bool is_desperate : {false, taken.size() < writes_.least}) {
      const auto is_eligible = [&](const MemberSpec& member) {
        return !tried_.contains(member.id) &&
               (is_desperate || !members_.open(member).writing.is_avoided());
      };
      const std::vector<MemberId> chosen = choose_members(*pool, object_.id, 1, is_eligible, taken);
      if (chosen.empty()) continue;
      tried_.insert(chosen[0]);
      return chosen[0];
    }
    return std::nullopt;
  }

  const Members& members_;
  const Object& object_;
  ShardWrites& writes_;
  std::shared_ptr<const Layout> layout_;
  std::set<MemberId> tried_;
  std::map<unsigned, std::optional<Holding>> given_up_;
};

std::vector<MemberId> members_for_new(const Members& members, const PoolSpec& pool, Id object) {
  const size_t count = pool.scheme.shards();
  std::vector<MemberId> chosen = choose_members(pool, object, count, [&](const MemberSpec& member) {
    return !members.open(member).writing.is_avoided();
  });
  if (chosen.size() >= pool.least_shards()) return chosen;
  const std::vector<MemberId> more = choose_members(
      pool, object, count - chosen.size(), [](const MemberSpec&) { return true; }, chosen);
  chosen.insert(chosen.end(), more.begin(), more.end());
  return chosen;
}

}  // namespace

std::optional<Error> write_shards(const Members& members, const Object& object,
                                  const std::shared_ptr<const Encoding>& encoding,
                                  ShardWrites& writes) {
  return ShardWriter(members, object, writes).run(encoding);
}

bool upload_shards(const Members& members, Object& object, const Buffer& bytes) {
  const std::shared_ptr<const Layout> layout = members.layout(kLayoutLife);
  const PoolSpec& pool = layout->pools[0];
  const auto encoding = std::make_shared<Encoding>(Striping{pool.scheme, object.size}, bytes);
  ShardWrites writes{.pool = pool.name, .placement = {pool.scheme}, .least = pool.least_shards()};
  writes.placement.holdings.resize(pool.scheme.shards());
  for (unsigned shard = 0; const MemberId member : members_for_new(members, pool, object.id))
    writes.targets[shard++] = member;
  const std::optional<Error> failure = write_shards(members, object, encoding, writes);
  const size_t durable = writes.placement.members().size();
  if (durable < writes.least) {
    discard_shards(members, object, writes.placement, {});
    const int number = failure ? failure->errno_value() : 0;
    throw Error(Code::kIo, "the pool {} has taken {} of the {} that a write needs{}{}",
                quote(pool.name), durable, counted(writes.least, "shard"), failure ? ": " : "",
                failure ? failure->what() : "")
        .with_errno(number == ENOSPC || number == EDQUOT ? number : EHOSTDOWN)
        .with_hint("`headrace volume info NAME` shows its members");
  }
  object.sums = encoding->sums();
  object.version = writes.placement.encode();
  return durable == pool.scheme.shards();
}

void discard_shards(const Members& members, const Object& object, const Placement& placement,
                    const Placement& kept) {
  const std::vector<ShardFile> staying = members.set_of(object, kept)->shards;
  std::vector<ShardFile> shards = members.set_of(object, placement)->shards;
  std::erase_if(shards, [&](const ShardFile& shard) {
    return shard.member == nullptr || std::ranges::any_of(staying, [&](const ShardFile& other) {
             return other.member == shard.member && other.name == shard.name;
           });
  });
  std::vector<SetMember*> holders(shards.size());
  std::ranges::transform(shards, holders.begin(), &ShardFile::member);
  ask_all(holders, kLongestDiscarding,
          [shards](size_t at) { (shards[at].member->folder() / shards[at].name).remove(); });
}

}  // namespace headrace::volume
