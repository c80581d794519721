#include "volume/pools/layout.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"
#include "store/place.h"

namespace headrace::volume {

std::string_view name_of(Domain domain) {
  return std::array{"member", "host", "zone"}.at(static_cast<size_t>(domain));
}

std::string_view name_of(MemberState state) {
  return std::array{"active", "draining", "lost"}.at(static_cast<size_t>(state));
}

std::string name_of(Scheme scheme) {
  return scheme.is_coded() ? fmt::format("erasure:{}+{}", scheme.data, scheme.parity)
                           : fmt::format("replicas:{}", scheme.shards());
}

std::string MemberSpec::domain(Domain kind) const {
  if (kind == Domain::kMember) return place;
  return kind == Domain::kHost ? host : zone;
}

bool PoolSpec::is_retiring() const { return std::ranges::none_of(members, &MemberSpec::is_active); }

const MemberSpec* PoolSpec::find(MemberId id) const {
  const auto found = std::ranges::find(members, id, &MemberSpec::id);
  return found == members.end() ? nullptr : &*found;
}

bool Layout::has_remote_member() const {
  return std::ranges::any_of(members(),
                             [](const MemberSpec* one) { return has_scheme(one->place); });
}

std::vector<const MemberSpec*> Layout::members() const {
  std::vector<const MemberSpec*> all;
  for (const PoolSpec& pool : pools) {
    for (const MemberSpec& member : pool.members) {
      if (member.state != MemberState::kLost) all.push_back(&member);
    }
  }
  return all;
}

const PoolSpec* Layout::pool_named(std::string_view name) const {
  const auto found = std::ranges::find(pools, name, &PoolSpec::name);
  return found == pools.end() ? nullptr : &*found;
}

const PoolSpec* Layout::pool_with(MemberId id) const {
  const auto found =
      std::ranges::find_if(pools, [id](const PoolSpec& pool) { return pool.find(id) != nullptr; });
  return found == pools.end() ? nullptr : &*found;
}

const MemberSpec* Layout::find(MemberId id) const {
  const PoolSpec* const pool = pool_with(id);
  return pool == nullptr ? nullptr : pool->find(id);
}

std::string Layout::summary() const {
  if (is_plain()) return pools[0].members[0].place;
  std::vector<std::string> parts;
  parts.reserve(pools.size());
  for (const PoolSpec& pool : pools) {
    parts.push_back(pool.members.size() == 1
                        ? fmt::format("{}={}", pool.name, pool.members[0].place)
                        : fmt::format("{}={} on {}", pool.name, name_of(pool.scheme),
                                      counted(pool.members.size(), "member")));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace headrace::volume
