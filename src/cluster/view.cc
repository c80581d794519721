#include "cluster/view.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "cache/page.h"
#include "cluster/prefix.h"
#include "intent/intent.h"

namespace headrace::cluster {
namespace {

// The arrival times of a race in which each runs at its weight. None for one that is plainly later
// than `limit`, which spares most logarithms.
std::optional<double> distance(const Member& member, uint64_t name, uint64_t index,
                               double limit = HUGE_VAL) {
  const uint64_t draw = hash_page({name, member.hash}, index);
  const double share = (static_cast<double>(draw >> 11U) + 0.5) * 0x1p-53;
  if (1 - share > 1.000001 * limit * member.weight) return std::nullopt;
  return -std::log(share) / member.weight;
}

}  // namespace

Json as_json(const Member& member) {
  Json origins = Json::array();
  for (const OriginInfo& origin : member.origins)
    origins.push_back({{"place", origin.place}, {"server", origin.server}, {"zone", origin.zone}});
  return {{"id", member.id},
          {"url", member.url.origin()},
          {"zone", member.zone},
          {"weight", member.weight},
          {"draining", member.is_draining},
          {"started_ms", member.started_ms},
          {"copies", member.copies},
          {"origins", std::move(origins)}};
}

Member read_member(const Field& field) {
  const std::optional<Url> url = parse_url(field["url"].text());
  if (!url) throw field["url"].complaint("is not an HTTP URL");
  Member member{.id = field["id"].text(),
                .url = *url,
                .zone = field["zone"].text(),
                .weight = std::clamp(field["weight"].number(), 1e-6, 1e6),
                .is_draining = field["draining"].boolean(),
                .started_ms = static_cast<int64_t>(field["started_ms"].integer()),
                .copies = static_cast<uint32_t>(field["copies"].integer(1, kMostCopies))};
  for (const Field& origin : field["origins"].elements())
    member.origins.push_back(
        {origin["place"].text(), origin["server"].text(), origin["zone"].text()});
  return member;
}

Members View::Pool::rank(std::string_view zone, uint64_t name, uint64_t index, size_t count,
                         bool with_draining) const {
  const auto found = zones.find(zone);
  if (found == zones.end()) return {};
  if (count == 0) return {};
  std::vector<std::pair<double, const Member*>> race;  // A heap, with the last of the best on top.
  race.reserve(std::min(count, found->second.size()) + 1);
  for (const Member* member : found->second) {
    if (member->is_draining && !with_draining) continue;
    const auto time =
        distance(*member, name, index, race.size() < count ? HUGE_VAL : race[0].first);
    if (!time) continue;
    race.emplace_back(*time, member);
    std::ranges::push_heap(race);
    if (race.size() <= count) continue;
    std::ranges::pop_heap(race);
    race.pop_back();
  }
  std::ranges::sort_heap(race);
  Members best(race.size());
  for (size_t i = 0; i < best.size(); ++i) best[i] = race[i].second;
  return best;
}

std::optional<size_t> View::Pool::rank_of(const Member* own, uint64_t name, uint64_t index,
                                          size_t count) const {
  if (own == nullptr || own->is_draining) return std::nullopt;
  const auto found = zones.find(own->zone);
  if (found == zones.end()) return std::nullopt;
  const std::pair arrival(distance(*own, name, index).value_or(HUGE_VAL), own);
  size_t ahead = 0;
  bool is_in_pool = false;
  for (const Member* member : found->second) {
    is_in_pool = is_in_pool || member == own;
    if (member->is_draining) continue;
    const auto time = distance(*member, name, index, arrival.first);
    if (time && std::pair(*time, member) < arrival && ++ahead >= count) return std::nullopt;
  }
  return is_in_pool && ahead < count ? std::optional(ahead) : std::nullopt;
}

size_t View::Pool::size_of(std::string_view zone) const {
  const auto found = zones.find(zone);
  return found == zones.end() ? 0 : std::ranges::count(found->second, false, &Member::is_draining);
}

View::View(std::vector<Member> members) : members_(std::move(members)) {
  std::ranges::sort(members_, {}, &Member::id);
  Digest digest;
  std::map<std::string, OriginInfo> origins;
  for (Member& member : members_) {
    member.hash = hash_bytes(member.id);
    digest.update(dump_json(as_json(member)));
    for (const OriginInfo& origin : member.origins) {
      OriginInfo& known = origins.try_emplace(origin.place, origin).first->second;
      if (known.zone.empty()) known.zone = origin.zone;
    }
  }
  stamp_ = digest.hex().substr(0, 16);
  for (const auto& entry : origins) {
    Pool& pool = pools_.emplace_back(Pool{entry.second});
    const auto has_it = [&](const OriginInfo& own) { return covers(own.place, entry.first); };
    for (const Member& member : members_) {
      if (std::ranges::any_of(member.origins, has_it)) pool.zones[member.zone].push_back(&member);
    }
  }
  std::ranges::sort(pools_, std::greater(), [](const Pool& p) { return p.origin.place.size(); });
}

const Member* View::find(std::string_view id) const {
  const auto found = std::ranges::lower_bound(members_, id, {}, &Member::id);
  return found != members_.end() && found->id == id ? &*found : nullptr;
}

bool View::has_paths() const {
  return std::ranges::any_of(pools_, [](const Pool& p) { return p.origin.place.starts_with('/'); });
}

const View::Pool* View::pool_of(std::string_view typed) const {
  const auto found = std::ranges::find_if(
      pools_, [typed](const Pool& pool) { return covers(pool.origin.place, typed); });
  return found == pools_.end() ? nullptr : &*found;
}

}  // namespace headrace::cluster
