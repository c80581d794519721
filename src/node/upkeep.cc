#include "node/upkeep.h"

#include "base/workers.h"

namespace headrace::node {
namespace {

constexpr size_t kBlocksInTurn = 256;
constexpr unsigned kBlocksAtOnce = 2;
constexpr Duration kBetweenRounds = std::chrono::seconds(1);
// So that a round of a million blocks takes a few per cent of a core.
constexpr Duration kBetweenTurns = std::chrono::milliseconds(20);
constexpr Duration kHotCopyLife = std::chrono::seconds(20);

}  // namespace

Upkeep::Upkeep(Site& site) : site_(site), ticker_([this] { return tick(); }) {}

Duration Upkeep::tick() {
  const auto known = site_.snapshot();
  const cluster::Member* const self = known->view ? known->view->find(site_.self.id) : nullptr;
  if (self == nullptr) return kBetweenRounds;
  std::vector<BlockCache::Seen> batch = site_.cache.survey(kBlocksInTurn);
  const bool is_last = batch.size() < kBlocksInTurn;
  std::vector<std::pair<BlockCache::Seen, const cluster::Member*>> moving;
  for (BlockCache::Seen& seen : std::exchange(batch, {})) {
    const std::string& place = seen.pin.object().place;
    const cluster::View::Pool* const pool = known->view->pool_of(place);
    if (pool == nullptr || !site_.origins.has(place) ||
        known->rule_against(place, self->zone) != nullptr) {
      site_.cache.drop(seen.pin);
      continue;
    }
    const cluster::Members owners = pool->rank(self->zone, seen.pin.name(), seen.pin.index(),
                                               std::max(seen.copies, self->copies));
    if (owners.empty() || std::ranges::count(owners, self) > 0) continue;
    if (!seen.is_extra) {
      moving.emplace_back(std::move(seen), owners.front());
    } else if (seen.was_kept || seen.idle > kHotCopyLife) {
      site_.cache.drop(seen.pin);
    }
  }
  try {
    parallel_for(moving.size(), kBlocksAtOnce, [&](size_t i) {
      if (hand_over(*moving[i].second, moving[i].first)) site_.cache.drop(moving[i].first.pin);
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the node is stopping.
  }
  round_is_quiet_ = round_is_quiet_ && moving.empty();
  if (!is_last) return kBetweenTurns;
  if (round_began_draining_ && round_is_quiet_) has_drained_ = true;
  round_began_draining_ = self->is_draining;
  round_is_quiet_ = true;
  return kBetweenRounds;
}

// False if the other node could not be reached.
bool Upkeep::hand_over(const cluster::Member& to, const BlockCache::Seen& seen) {
  for (Slices left = seen.present; left != 0;) {
    const Slices run = first_run_of(left);
    left &= ~run;
    const cluster::BlockRequest request{.object = seen.pin.object(),
                                        .index = seen.pin.index(),
                                        .range = span_of(run, seen.pin.bytes()),
                                        .tenant = seen.tenant};
    if (cluster::Caller::is_down(to.url)) return false;
    const Response response = site_.caller->send(
        to.url,
        {.method = "POST", .url = target_of(request, "/v1/adopt") + "&from=" + site_.self.id});
    if (response.status == 0) return false;
    if (response.ok()) site_.counters.handed_over_bytes += request.range.size();
  }
  return true;
}

}  // namespace headrace::node
