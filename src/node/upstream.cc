#include "node/upstream.h"

#include "base/process.h"
#include "net/hedging.h"
#include "store/s3/encoding.h"

namespace headrace::node {
namespace {

// Up to this, another zone's wait for its origin is no queue.
constexpr Duration kUsualWait = std::chrono::milliseconds(500);

}  // namespace

Standpoint standpoint_of(const Site& site, const std::vector<std::string>& passed) {
  return {&site.self, site.snapshot()->view, now_ms(), [&passed](const cluster::Member& member) {
            return std::ranges::count(passed, member.id) > 0 ||
                   cluster::Caller::is_resting(member.url);
          }};
}

std::optional<Timing> fetch(Site& site, const Route& route, cluster::BlockRequest request,
                            bool is_crowded, std::span<char> into) {
  request.zone = site.self.zone;
  request.level = 0;
  request.is_cached_only = true;
  for (const cluster::Member* holder : request.refetches ? cluster::Members() : route.holders) {
    if (cluster::Caller::is_down(holder->url) ||
        !site.caller->read(holder->url, request, into).ok())
      continue;
    site.counters.peer_bytes += into.size();
    return std::nullopt;
  }
  request.is_cached_only = false;
  if (route.level > Route::kOrigin) request.level = route.level - 1;
  for (const cluster::Member* node : route.nodes) {
    if (cluster::Caller::is_down(node->url)) continue;
    const Response response = site.caller->read(node->url, request, into);
    if (response.status == 0) continue;
    if (!response.ok()) throw cluster::error_of(response);
    (route.crosses_zones ? site.counters.cross_zone_bytes : site.counters.peer_bytes) +=
        into.size();
    if (!route.crosses_zones) return std::nullopt;
    const Duration waited(s3::parse_number(response.header(cluster::kWaitedHeader)).value_or(0));
    return Timing{"zone",
                  response.until_head - std::min({waited, kUsualWait, response.until_head})};
  }
  if (route.level > Route::kOtherZone) throw Error(Code::kCancelled, "its first node has died");
  const HedgeOnly hedges(request.is_ahead || is_crowded ? HedgeOnly::kNot : HedgeOnly::kIfSilent);
  const auto start = Clock::now();
  site.origins.read(request.object, (request.index * kBlockBytes) + request.range.begin, into);
  site.counters.origin_bytes += into.size();
  if (route.crosses_zones) site.counters.cross_zone_bytes += into.size();
  return Timing{std::to_string(std::bit_width(into.size())), since(start)};
}

}  // namespace headrace::node
