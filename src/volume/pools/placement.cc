#include "volume/pools/placement.h"

#include <charconv>
#include <cmath>
#include <map>

#include "base/random.h"
#include "base/text.h"

namespace headrace::volume {
namespace {

// The hexadecimal number after the mark, which it takes from the text if that comes next.
template <typename Number>
bool take(std::string_view& text, std::string_view mark, Number& number) {
  if (!text.starts_with(mark)) return false;
  const auto [end, problem] = std::from_chars(text.begin() + mark.size(), text.end(), number, 16);
  if (problem != std::errc()) return false;
  text.remove_prefix(end - text.begin());
  return true;
}

double score_of(Id object, const MemberSpec& member) {
  const double uniform =
      (static_cast<double>(mix(mix(0, object), member.id) >> 12U) + 0.5) * 0x1p-52;
  return -std::log(uniform) / member.weight;
}

}  // namespace

std::optional<ShardName> ShardName::parse(std::string_view text) {
  ShardName name;
  std::string_view rest = text;
  if (Id group = 0; !take(rest, "", group) || !take(rest, "/", name.object)) return std::nullopt;
  take(rest, ".", name.session);
  take(rest, ".", name.data);
  take(rest, "-", name.index);
  take(rest, "_", name.nonce);
  if (name.text() != text) return std::nullopt;
  return name;
}

std::string ShardName::text() const {
  std::string name = fmt::format("{:x}/{:x}.{:x}", object >> 16U, object, session);
  if (data > 1) name += fmt::format(".{:x}-{:x}", data, index);
  if (nonce != 0) name += fmt::format("_{:x}", nonce);
  return name;
}

Placement Placement::decode(std::string_view text) {
  if (text.empty()) return {.holdings = {Holding()}};
  if (text.starts_with('@'))
    return {.holdings = {std::nullopt}, .cache = std::string(text.substr(1))};
  Placement placement;
  std::string_view rest = text;
  take(rest, "", placement.scheme.data);
  take(rest, "+", placement.scheme.parity);
  for (Holding holding; placement.holdings.size() < kMostDataShards + kMostParityShards;
       holding = {}) {
    if (rest.starts_with(" -")) {
      rest.remove_prefix(2);
      placement.holdings.emplace_back();
      continue;
    }
    if (!take(rest, " ", holding.member)) break;
    take(rest, ":", holding.session);
    take(rest, "_", holding.nonce);
    placement.holdings.emplace_back(holding);
  }
  const Scheme scheme = placement.scheme;
  if (scheme.data < 1 || scheme.data > kMostDataShards || scheme.parity > kMostParityShards ||
      placement.holdings.size() != scheme.shards() || placement.encode() != text) {
    throw Error(Code::kCorrupt, "the placement {} of an object is damaged", quote(text));
  }
  return placement;
}

std::string Placement::encode() const {
  if (!cache.empty()) return "@" + cache;
  if (holdings.size() == 1 && holdings[0] == Holding()) return "";
  std::string text = fmt::format("{:x}+{:x}", scheme.data, scheme.parity);
  for (const std::optional<Holding>& holding : holdings) {
    text += holding ? fmt::format(" {:x}", holding->member) : " -";
    if (holding && holding->nonce != 0)
      text += fmt::format(":{:x}_{:x}", holding->session, holding->nonce);
  }
  return text;
}

ShardName Placement::name_of(const Object& object, unsigned shard) const {
  // A damaged row must not lead to any other file.
  const std::optional<ShardName> first = ShardName::parse(object.location);
  if (!first || first->object != object.id)
    throw Error(Code::kCorrupt, "the location of object {} is damaged", object.id);
  const Holding holding = holdings.at(shard).value_or(Holding());
  return {object.id, holding.nonce == 0 ? first->session : holding.session, scheme.data,
          scheme.is_coded() ? shard : 0, holding.nonce};
}

std::vector<MemberId> Placement::members() const {
  std::vector<MemberId> ids;
  for (const std::optional<Holding>& holding : holdings) {
    if (holding) ids.push_back(holding->member);
  }
  return ids;
}

const PoolSpec& Placement::pool_in(const Layout& layout) const {
  for (const MemberId member : members()) {
    if (const PoolSpec* const pool = layout.pool_with(member)) return *pool;
  }
  return layout.pools[0];
}

std::vector<MemberId> choose_members(const PoolSpec& pool, Id object, size_t count,
                                     const std::function<bool(const MemberSpec&)>& is_eligible,
                                     const std::vector<MemberId>& taken) {
  struct Candidate {
    const MemberSpec* member = nullptr;
    double score = 0;
    unsigned in_zone = 0;
    unsigned on_host = 0;
  };
  std::vector<Candidate> candidates;
  for (const MemberSpec& member : pool.members) {
    if (member.is_active() && std::ranges::count(taken, member.id) == 0 && is_eligible(member))
      candidates.push_back({&member, score_of(object, member)});
  }
  const auto note = [&](const MemberSpec& chosen) {
    for (Candidate& other : candidates) {
      other.in_zone += other.member->zone == chosen.zone ? 1 : 0;
      other.on_host += !chosen.host.empty() && other.member->host == chosen.host ? 1 : 0;
    }
  };
  for (const MemberId id : taken) {
    if (const MemberSpec* const member = pool.find(id)) note(*member);
  }
  // One that breaks the claim comes last, and is still better than none.
  const auto rank = [&](const Candidate& one) {
    return std::tuple(pool.survives == Domain::kHost && one.on_host >= pool.scheme.parity,
                      one.in_zone, one.on_host, one.score);
  };
  std::vector<MemberId> chosen;
  while (chosen.size() < count && !candidates.empty()) {
    const auto best = std::ranges::min_element(candidates, {}, rank);
    const MemberSpec& member = *best->member;
    candidates.erase(best);
    chosen.push_back(member.id);
    note(member);
  }
  return chosen;
}

bool keeps_claim(const PoolSpec& pool, const std::vector<MemberId>& members) {
  if (pool.survives == Domain::kMember) return true;
  std::map<std::string, unsigned> counts;
  return std::ranges::all_of(members, [&](MemberId id) {
    const MemberSpec* const member = pool.find(id);
    return member == nullptr || ++counts[member->domain(pool.survives)] <= pool.scheme.parity;
  });
}

}  // namespace headrace::volume
