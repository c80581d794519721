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

// The arrival times of a race in which each runs at its weight.
double distance(const Member& member, uint64_t name, uint64_t index) {
  const uint64_t draw = hash_page({name, member.hash}, index);
  return -std::log((static_cast<double>(draw >> 11U) + 0.5) * 0x1p-53) / member.weight;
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
  std::vector<std::pair<double, const Member*>> race;
  race.reserve(found->second.size());
  for (const Member* member : found->second) {
    if (with_draining || !member->is_draining)
      race.emplace_back(distance(*member, name, index), member);
  }
  Members best(std::min(count, race.size()));
  std::ranges::partial_sort(race, race.begin() + std::ssize(best));
  for (size_t i = 0; i < best.size(); ++i) best[i] = race[i].second;
  return best;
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
