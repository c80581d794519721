#include "volume/pools/situation.h"

#include "base/random.h"

namespace headrace::volume {
namespace {

constexpr size_t kMostDamage = 1 << 20;

void record_outages(const Tables& tables, const Situation& situation) {
  const auto work = [&](Scope& scope) {
    db::Transaction& transaction = scope.transaction();
    for (const auto& [member, since_ms] : situation.silent_since_ms) {
      if (situation.presence.failures.contains(member)) continue;
      transaction.post("DELETE FROM volume_outages WHERE volume = $1 AND member = $2",
                       {tables.volume(), member});
    }
    for (const auto& [member, failure] : situation.presence.failures) {
      transaction.post("INSERT INTO volume_outages VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                       {tables.volume(), member, transaction.now_ms()});
    }
  };
  tables.transact({}, work, db::Durability::kVisible);
}

// Without the shards that it can no longer count on, such as a member's second.
Placement remainder_of(const Situation& situation, Id object, Placement placement) {
  std::set<MemberId> seen;
  for (std::optional<Holding>& holding : placement.holdings) {
    if (!holding) continue;
    const MemberSpec* const member = situation.layout->find(holding->member);
    if (member == nullptr || member->state == MemberState::kLost ||
        situation.gone.contains(member->id) || situation.damage.contains({object, member->id}) ||
        !seen.insert(member->id).second) {
      holding.reset();
    }
  }
  return placement;
}

// What of it can stay in that pool's scheme. Of copies, those on `wanted` members come first.
Placement usable_in(const PoolSpec& pool, const Placement& left,
                    const std::vector<MemberId>& wanted) {
  Placement kept{pool.scheme};
  if (left.scheme.data == pool.scheme.data) kept.holdings = left.holdings;
  for (std::optional<Holding>& holding : kept.holdings) {
    if (holding && pool.find(holding->member) == nullptr) holding.reset();
  }
  if (!pool.scheme.is_coded() && kept.holdings.size() > pool.scheme.shards()) {
    std::ranges::sort(kept.holdings, {}, [&](const std::optional<Holding>& holding) {
      return std::pair(!holding, holding && std::ranges::count(wanted, holding->member) == 0);
    });
  }
  kept.holdings.resize(pool.scheme.shards());
  return kept;
}

// Missing shards come first, then those on members that drain.
std::map<unsigned, MemberId> targets_for(const PoolSpec& pool, const Placement& kept,
                                         const std::vector<MemberId>& wanted) {
  const std::vector<MemberId> holders = kept.members();
  std::vector<std::pair<int, unsigned>> open;
  for (unsigned shard = 0; const std::optional<Holding>& holding : kept.holdings) {
    if (!holding) {
      open.emplace_back(0, shard);
    } else if (std::ranges::count(wanted, holding->member) == 0) {
      open.emplace_back(pool.find(holding->member)->is_active() ? 2 : 1, shard);
    }
    ++shard;
  }
  std::ranges::sort(open);
  std::map<unsigned, MemberId> targets;
  for (const MemberId member : wanted) {
    const size_t taken = targets.size();
    if (taken < open.size() && std::ranges::count(holders, member) == 0)
      targets[open[taken].second] = member;
  }
  return targets;
}

}  // namespace

int64_t Situation::fingerprint() const {
  uint64_t key = derive(0, layout->encode());
  for (const MemberId member : presence.up) key = mix(key, member);
  for (const MemberId member : gone) key = mix(~key, member);
  for (const auto& [object, member] : damage) key = mix(mix(key, object), member);
  return static_cast<int64_t>(key >> 1U);
}

Damage read_damage(const Scope& scope) {
  Damage damage;
  for (const db::Row& row : scope.transaction().query(
           "SELECT object, member FROM volume_damage WHERE volume = $1 ORDER BY object LIMIT $2",
           {scope.tables().volume(), kMostDamage})) {
    damage.emplace(row.integer(0), row.integer(1));
  }
  return damage;
}

Situation assess(const Members& members, Patience patience) {
  Situation situation{members.layout(Duration::zero())};
  situation.presence = call_roll(members, *situation.layout);
  int64_t now = 0;
  members.tables().read([&](Scope& scope) {
    now = scope.transaction().now_ms();
    for (const db::Row& row :
         scope.transaction().query("SELECT member, since_ms FROM volume_outages WHERE volume = $1",
                                   {scope.tables().volume()})) {
      situation.silent_since_ms[static_cast<MemberId>(row.integer(0))] = row.integer(1);
    }
    situation.damage = read_damage(scope);
  });
  const auto& failures = situation.presence.failures;
  // A host that reaches few members says nothing about them.
  if (patience != Patience::kWatching && situation.presence.up.size() >= failures.size() &&
      (!failures.empty() || !situation.silent_since_ms.empty()))
    record_outages(members.tables(), situation);
  std::erase_if(situation.silent_since_ms,
                [&](const auto& one) { return !failures.contains(one.first); });
  for (const auto& [member, failure] : failures) {
    const auto since = situation.silent_since_ms.find(member);
    const std::chrono::milliseconds silent(
        since == situation.silent_since_ms.end() ? 0 : now - since->second);
    if (patience == Patience::kNone || silent >= situation.layout->pace.patience)
      situation.gone.insert(member);
  }
  return situation;
}

Plan plan_for(const Situation& situation, Id object, const Placement& placement,
              const PoolSpec* target) {
  const Layout& layout = *situation.layout;
  const PoolSpec& own = placement.pool_in(layout);
  if (target == nullptr) target = own.is_retiring() ? layout.pools.data() : &own;
  const Placement left = remainder_of(situation, object, placement);
  const std::vector<MemberId> holders = left.members();
  const auto readable =
      std::ranges::count_if(holders, [&](MemberId id) { return situation.is_up(id); });
  const std::vector<MemberId> wanted =
      choose_members(*target, object, target->scheme.shards(), [&](const MemberSpec& member) {
        return situation.is_up(member.id) || std::ranges::count(holders, member.id) > 0;
      });
  Plan plan{.holders = holders.size(),
            .margin = static_cast<int>(readable - placement.scheme.data),
            .is_degraded = std::cmp_less(readable, placement.scheme.shards()),
            .is_like_write = !placement.cache.empty(),
            .target = target,
            .kept = usable_in(*target, left, wanted)};
  plan.targets = targets_for(*target, plan.kept, wanted);
  // One that is silent can keep a shard, and cannot take one.
  std::erase_if(plan.targets, [&](const auto& one) { return !situation.is_up(one.second); });
  const bool is_recoded = target != &own || placement.scheme != target->scheme;
  const bool is_draining =
      std::ranges::any_of(holders, [&](MemberId id) { return !layout.find(id)->is_active(); });
  plan.is_misplaced =
      is_recoded || is_draining || !plan.targets.empty() || !keeps_claim(own, holders);
  if (plan.targets.empty() && (!is_recoded || plan.kept.members().size() < target->scheme.shards()))
    return plan;
  if (holders.size() < placement.scheme.shards() && placement.cache.empty()) {
    plan.need = Need::kRepair;
  } else {
    plan.need = is_draining ? Need::kDrain : Need::kMove;
  }
  return plan;
}

}  // namespace headrace::volume
