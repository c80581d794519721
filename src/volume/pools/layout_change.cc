#include "volume/pools/layout_change.h"

#include <map>

#include "base/error.h"
#include "base/text.h"
#include "store/links.h"
#include "volume/tree_walk.h"

namespace headrace::volume {
namespace {

template <typename... Args>
Error refusal(const PoolSpec& pool, fmt::format_string<Args...> format, Args&&... args) {
  return {Code::kUsage, "the pool {} {}", quote(pool.name),
          fmt::format(format, std::forward<Args>(args)...)};
}

void check_domains(const PoolSpec& pool, bool may_be_short) {
  const Scheme scheme = pool.scheme;
  const std::string_view kind = name_of(pool.survives);
  if (scheme.parity == 0) throw refusal(pool, "keeps one copy, so it cannot survive a {}", kind);
  std::map<std::string, size_t> counts;
  for (const MemberSpec& member : pool.members) {
    if (!member.is_active()) continue;
    if (member.domain(pool.survives).empty())
      throw refusal(pool, "is to survive a {}, and {} has none", kind, printable(member.place));
    ++counts[member.domain(pool.survives)];
  }
  size_t room = 0;
  for (const auto& [name, count] : counts) room += std::min<size_t>(count, scheme.parity);
  if (room >= scheme.shards() || may_be_short) return;
  throw refusal(pool,
                "cannot survive a {}: {} puts at most {} of its {} shards in each, and its members "
                "have room for {}",
                kind, name_of(scheme), scheme.parity, scheme.shards(), room)
      .with_hint(fmt::format("add members in another {}, or choose more parity", kind));
}

// A pool that has lost members may be mended one at a time.
bool is_no_worse(const PoolSpec& pool, const PoolSpec* before) {
  return before != nullptr && !before->is_retiring() && before->scheme == pool.scheme &&
         before->survives == pool.survives &&
         std::ranges::all_of(before->members, [&](const MemberSpec& old) {
           const MemberSpec* const now = pool.find(old.id);
           return !old.is_active() || (now != nullptr && now->is_active() &&
                                       now->domain(pool.survives) == old.domain(pool.survives));
         });
}

void check_pool(const PoolSpec& pool, bool is_first, bool may_be_short) {
  if (pool.name.empty() || pool.name.size() > 32 ||
      pool.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") != std::string::npos) {
    throw refusal(pool, "needs a name of up to 32 of a-z, 0-9, '-' and '_'");
  }
  if (pool.is_retiring() && !is_first) return;
  const size_t active = std::ranges::count_if(pool.members, &MemberSpec::is_active);
  if (active < pool.scheme.shards() && !may_be_short) {
    throw refusal(pool, "needs {} for {}, and would have {}",
                  counted(pool.scheme.shards(), "member"), name_of(pool.scheme), active)
        .with_hint("a member that takes another's place is added first");
  }
  if (pool.survives != Domain::kMember) check_domains(pool, may_be_short);
  if (pool.storage_class.empty()) return;
  if (is_first) throw refusal(pool, "takes the writes, so it cannot be an archive");
  if (pool.scheme.shards() > 1 || !std::ranges::all_of(pool.members, [](const MemberSpec& member) {
        return member.place.starts_with("s3://");
      })) {
    throw refusal(pool, "has a storage class, so it must be one copy in S3");
  }
}

void check_apart(const Layout& layout) {
  const std::vector<const MemberSpec*> all = layout.members();
  if (all.size() > kMostMembers)
    throw Error(Code::kUsage, "a volume has at most {} members", format_count(kMostMembers));
  std::map<std::string, std::string> zones;
  for (const MemberSpec* one : all) {
    for (const MemberSpec* other : all) {
      if (one == other || !is_at_or_below(one->place, other->place)) continue;
      throw Error(Code::kUsage, "{}: {}", printable(one->place),
                  one->place == other->place ? "is a member twice"
                                             : "lies in the member " + printable(other->place));
    }
    if (!one->host.empty() && zones.try_emplace(one->host, one->zone).first->second != one->zone)
      throw Error(Code::kUsage, "the host {} is in two zones", quote(one->host));
  }
}

Layout checked(const Layout& before, Layout layout) {
  std::erase_if(layout.pools, [](const PoolSpec& pool) { return pool.members.empty(); });
  if (layout.pools.empty()) throw Error(Code::kUsage, "a volume needs a pool");
  if (layout.pools.size() > kMostPools)
    throw Error(Code::kUsage, "a volume has at most {} pools, with those that drain", kMostPools);
  for (const PoolSpec& pool : layout.pools) {
    if (layout.pool_named(pool.name) != &pool) throw refusal(pool, "is named twice");
    check_pool(pool, &pool == layout.pools.data(), is_no_worse(pool, before.pool_named(pool.name)));
  }
  check_apart(layout);
  for (const SinkRule& rule : layout.rules) {
    const PoolSpec* const pool = layout.pool_named(rule.to);
    if (pool == nullptr || pool->is_retiring() || pool == layout.pools.data()) {
      throw Error(Code::kUsage, "a rule leads to {}, which {}", quote(rule.to),
                  pool == layout.pools.data() ? "is the first pool: rules move data down"
                                              : "would be no pool of the volume");
    }
  }
  return layout;
}

// A disk that a node offers is on that node's host.
void spell(MemberSpec& member, const Opener& opener) {
  member.place = spelled_place(member.place, opener);
  if (!member.host.empty() || !member.place.starts_with("disk")) return;
  const size_t begin = member.place.find("://") + 3;
  const std::string server = member.place.substr(begin, member.place.find('/', begin) - begin);
  member.host = server.substr(0, server.rfind(':'));
}

auto find_living(std::vector<MemberSpec>& members, const std::string& place) {
  return std::ranges::find_if(members, [&](const MemberSpec& one) {
    return one.place == place && one.state != MemberState::kLost;
  });
}

void drain_into(PoolSpec& pool, std::vector<MemberSpec> members) {
  for (MemberSpec& member : members) {
    if (member.is_active()) member.state = MemberState::kDraining;
    pool.members.push_back(std::move(member));
  }
}

// Its members keep their ids, and those that it no longer names drain.
PoolSpec succeed(PoolSpec before, PoolSpec wanted, bool keeps_settings, MemberId& next) {
  for (MemberSpec& member : wanted.members) {
    const auto known = find_living(before.members, member.place);
    if (known == before.members.end()) {
      member.id = next++;
      continue;
    }
    if (keeps_settings) member = *known;
    member.id = known->id;
    member.state = MemberState::kActive;
    before.members.erase(known);
  }
  if (!keeps_settings && !before.name.empty() && before.storage_class != wanted.storage_class)
    throw refusal(wanted, "cannot change its storage class").with_hint("add another pool");
  drain_into(wanted, std::move(before.members));
  if (!keeps_settings || before.name.empty()) return wanted;
  before.scheme = wanted.scheme;
  before.members = std::move(wanted.members);
  return before;
}

}  // namespace

std::string spelled_place(const std::string& typed, const Opener& opener) {
  if (typed.empty()) throw Error(Code::kUsage, "a member of a pool names no place");
  if (!lower_case(typed).starts_with("headrace://")) {
    const Place place = opener(typed);
    if (!is_in_volume(place.key)) return place.typed();
  }
  throw Error(Code::kUsage, "{}: a pool cannot be in a volume", printable(typed));
}

Layout with_wishes(const Layout& before, Wishes wishes, const Opener& opener) {
  Layout layout = before;
  const auto next_of = [&](std::vector<PoolSpec>& pools, PoolSpec wanted, bool keeps_settings) {
    for (MemberSpec& member : wanted.members) spell(member, opener);
    const auto known = std::ranges::find(pools, wanted.name, &PoolSpec::name);
    return succeed(known == pools.end() ? PoolSpec() : std::exchange(*known, {}), std::move(wanted),
                   keeps_settings, layout.next_member);
  };
  if (wishes.pools) {
    std::vector<PoolSpec> old = std::exchange(layout.pools, {});
    for (PoolSpec& wanted : *wishes.pools)
      layout.pools.push_back(next_of(old, std::move(wanted), false));
    for (PoolSpec& pool : old) {
      drain_into(pool, std::exchange(pool.members, {}));
      layout.pools.push_back(std::move(pool));
    }
  }
  for (const PoolSpec& wanted : wishes.named_pools) {
    if (std::ranges::count(wishes.named_pools, wanted.name, &PoolSpec::name) > 1)
      throw refusal(wanted, "is named twice");
    const size_t at =
        std::ranges::find(layout.pools, wanted.name, &PoolSpec::name) - layout.pools.begin();
    PoolSpec pool = next_of(layout.pools, wanted, true);
    layout.pools.resize(std::max(layout.pools.size(), at + 1));
    layout.pools[at] = std::move(pool);
  }
  if (wishes.rules) layout.rules = std::move(*wishes.rules);
  if (wishes.pace) layout.pace = *wishes.pace;
  return checked(before, std::move(layout));
}

Layout with_member(const Layout& before, const std::string& pool, MemberSpec member,
                   const Opener& opener) {
  Layout layout = before;
  const auto found = std::ranges::find(layout.pools, pool, &PoolSpec::name);
  if (found == layout.pools.end()) {
    throw Error(Code::kUsage, "there is no pool {}", quote(pool))
        .with_hint("`headrace volume set NAME --pool POOL=PLACE` adds one");
  }
  spell(member, opener);
  const auto known = find_living(found->members, member.place);
  if (known != found->members.end() && !known->is_active()) {
    known->state = MemberState::kActive;
  } else {
    member.id = layout.next_member++;
    found->members.push_back(std::move(member));
  }
  return checked(before, std::move(layout));
}

// One that is lost has gone whatever the pool needs, so that is not refused.
Layout with_state(const Layout& before, const std::string& place, MemberState state,
                  const Opener& opener) {
  Layout layout = before;
  const std::string spelled = spelled_place(place, opener);
  for (PoolSpec& pool : layout.pools) {
    const auto known = find_living(pool.members, spelled);
    if (known == pool.members.end()) continue;
    known->state = state;
    return state == MemberState::kLost && !pool.is_retiring() ? layout
                                                              : checked(before, std::move(layout));
  }
  throw Error(Code::kUsage, "{}: is no member of the volume's pools", printable(spelled))
      .with_hint("`headrace volume info NAME` lists them");
}

Layout with_places(Layout before, const std::vector<PoolSpec>& pools, const Opener& opener) {
  for (const PoolSpec& moved : pools) {
    auto known = std::ranges::find(before.pools, moved.name, &PoolSpec::name);
    if (before.is_plain()) known = before.pools.begin();
    if (known == before.pools.end()) throw refusal(moved, "is not in the dump");
    if (known->scheme != moved.scheme || known->members.size() != moved.members.size()) {
      throw refusal(moved, "is {} on {} in the dump", name_of(known->scheme),
                    counted(known->members.size(), "member"));
    }
    for (size_t at = 0; at < moved.members.size(); ++at)
      known->members[at].place = spelled_place(moved.members[at].place, opener);
  }
  check_apart(before);
  return before;
}

}  // namespace headrace::volume
