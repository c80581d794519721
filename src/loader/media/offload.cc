#include "loader/media/offload.h"

#include <algorithm>

#include "base/checksum.h"
#include "cluster/decode_request.h"
#include "media/decode.h"

namespace headrace {
namespace {

using std::chrono::milliseconds;

constexpr size_t kNodesForEachSource = 8;
constexpr Duration kProbeInterval = std::chrono::seconds(2);
// Of work that waits at a node, beyond a round trip's worth.
constexpr double kQueuedSeconds = 0.04;
constexpr double kMemory = 16;  // In results.

void blend(double& mean, double value) { mean += (value - mean) / kMemory; }

uint64_t number_in(const Response& response, std::string_view header, uint64_t most) {
  return std::min<uint64_t>(
      std::strtoull(std::string(response.header(header)).c_str(), nullptr, 10), most);
}

}  // namespace

struct Offload::Node {
  Url url;
  unsigned workers = 1;
  unsigned sent = 0;
  double sent_seconds = 0;  // Of this rank's own work, for what is under way.
  double slowness = 1;      // Against this rank's threads.
  double round_trip = 0;
  double delay = 0.002;  // All else: the network, its reads, and other ranks' work.
  Clock::time_point rests_until;
  // What it has declined, by source and kind.
  std::map<std::pair<const MediaSource*, media::Kind>, Clock::time_point> declines_until;

  bool was_used = false;

  // Or else a node that was slow once would never be tried again.
  void forget_if_unused() {
    if (std::exchange(was_used, sent > 0)) return;
    delay /= 2;
    slowness = (slowness + 1) / 2;
  }

  double queued_seconds() const { return sent_seconds * slowness / workers; }
  bool is_open() const { return Clock::now() >= rests_until; }
  bool has_room() const {
    return is_open() && (sent < 2 * workers || queued_seconds() < round_trip + kQueuedSeconds);
  }
};

std::unique_ptr<Offload> Offload::make(
    const std::vector<std::shared_ptr<const MediaSource>>& sources) {
  std::shared_ptr<cluster::Client> client;
  std::vector<std::shared_ptr<const MediaSource>> served;
  for (const auto& source : sources) {
    const Place& place = source->dataset().place();
    if (auto own = std::dynamic_pointer_cast<cluster::Client>(place.store->intents(place.key))) {
      client = std::move(own);
      served.push_back(source);
    }
  }
  return client ? std::make_unique<Offload>(std::move(client), std::move(served)) : nullptr;
}

Offload::Offload(std::shared_ptr<cluster::Client> client,
                 std::vector<std::shared_ptr<const MediaSource>> sources)
    : client_(std::move(client)), sources_(std::move(sources)) {
  finder_.emplace([this] { return find_nodes(); });
}

// Each rank has a few nodes of its zone, and all ranks together have them all.
Duration Offload::find_nodes() {
  std::map<const MediaSource*, std::vector<std::pair<std::string, Url>>> found;
  try {
    for (const auto& source : sources_) {
      const auto route = client_->route(source->dataset().place().typed());
      if (!route) continue;
      for (const cluster::Member* member :
           route->pool->rank(route->zone, client_->turn(), 0, kNodesForEachSource))
        found[source.get()].emplace_back(member->id + member->url.origin(), member->url);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the reads say what is wrong.
  }
  const std::lock_guard lock(mutex_);
  auto before = std::exchange(nodes_, {});
  for (const auto& [id, node] : before) node->forget_if_unused();
  by_source_.clear();
  for (const auto& [source, members] : found) {
    for (const auto& [id, url] : members) {
      if (!before[id]) before[id] = std::make_shared<Node>(Node{url});
      by_source_[source].push_back(nodes_[id] = before[id]);
    }
  }
  return milliseconds(500);
}

bool Offload::is_open() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(nodes_, [](const auto& node) { return node.second->is_open(); });
}

bool Offload::has_room() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(nodes_, [](const auto& node) { return node.second->has_room(); });
}

double Offload::extra_bytes(const Decoding& work) {
  return static_cast<double>(work.result_bytes()) - static_cast<double>(work.stored_bytes());
}

std::optional<Offload::Offer> Offload::offer(const Decoding& work, double own_seconds) const {
  if (work.stored_bytes() > kLargestWholeItem ||
      work.result_bytes() > cluster::kLargestDecodedBytes)
    return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto nodes = by_source_.find(work.source.get());
  // Now and then the network is measured again.
  if (nodes == by_source_.end() ||
      (seconds_for(extra_bytes(work)) > own_seconds && since(sent_at_) < kProbeInterval))
    return std::nullopt;
  std::optional<Offer> best;
  for (const auto& node : nodes->second) {
    const auto declined = node->declines_until.find({work.source.get(), work.job.kind});
    if (!node->has_room() ||
        (declined != node->declines_until.end() && Clock::now() < declined->second))
      continue;
    const double seconds = node->delay + node->queued_seconds() + (own_seconds * node->slowness) +
                           seconds_for(static_cast<double>(work.result_bytes()));
    if (!best || seconds < best->seconds) best = {node, own_seconds, seconds, node->delay};
  }
  return best;
}

void Offload::accept(const Offer& offer) {
  const std::lock_guard lock(mutex_);
  ++offer.node->sent;
  offer.node->was_used = true;
  offer.node->sent_seconds += offer.own_seconds;
  sent_at_ = Clock::now();
}

std::optional<std::pair<std::string, Duration>> Offload::send(const Offer& offer,
                                                              const Decoding& work,
                                                              Duration within) {
  const auto start = Clock::now();
  std::string result;
  Response response;
  try {
    result.resize(work.result_bytes());
    const cluster::DecodeRequest request{
        work.source->id(),      work.document, work.epoch,
        work.element,           work.hash,     digest_of(media::decoder_id(work.job.kind)),
        client_->stated_zone(), within};
    response = client_->caller().send(offer.node->url, {.url = target_of(request), .into = result});
    client_->notice(response);
    if (response.ok() &&
        (response.received != result.size() ||
         response.header(cluster::kCrcHeader) != fmt::format("{:08x}", crc32c(result))))
      response = {.failure = Response::Failure::kBroken};
  } catch (
      const std::exception&) {  // It was given up as late, or this host cannot decode its kind.
    response = {};
  }
  learn(offer, work, response, start);
  if (!response.ok()) return std::nullopt;
  return std::pair(std::move(result),
                   Duration(number_in(response, cluster::kDecodeTimeHeader, kGiB)));
}

void Offload::learn(const Offer& offer, const Decoding& work, const Response& response,
                    Clock::time_point sent_at) {
  const auto now = Clock::now();
  const double took = seconds_of(since(sent_at));
  const std::lock_guard lock(mutex_);
  Node& node = *offer.node;
  --node.sent;
  node.sent_seconds -= offer.own_seconds;
  if (response.failure != Response::Failure::kNone) {
    node.rests_until = now + std::chrono::seconds(2);
  } else if (response.status == 0) {
    // It is slower than was thought. A stuck node costs one pause after another, and no more.
    node.rests_until = now + std::min(since(sent_at), Duration(kProbeInterval));
    blend(node.delay, offer.delay + std::max(took - offer.seconds, 0.0));
  } else if (!response.ok()) {
    const auto until = now + milliseconds(response.status == cluster::kDeclinedStatus
                                              ? number_in(response, cluster::kRetryHeader, 60'000)
                                              : 5000);
    (response.header(cluster::kBusyHeader).empty()
         ? node.declines_until[{work.source.get(), work.job.kind}]
         : node.rests_until) = until;
  } else {
    const auto seconds_in = [&](std::string_view header) {
      return seconds_of(Duration(number_in(response, header, kGiB)));
    };
    node.workers =
        std::max(static_cast<unsigned>(number_in(response, cluster::kWorkersHeader, 1024)), 1U);
    blend(node.slowness,
          std::clamp(seconds_in(cluster::kDecodeTimeHeader) / offer.own_seconds, 0.1, 10.0));
    blend(node.round_trip,
          std::max(seconds_of(response.until_head) - seconds_in(cluster::kWaitedHeader), 0.0));
    blend(node.delay, std::max(offer.delay + took - offer.seconds, 0.0));
    blend(moved_bytes_, static_cast<double>(work.result_bytes()));
    blend(moving_seconds_,
          seconds_of(since(std::min(now, std::max(sent_at + response.until_head, moved_at_)))));
    moved_at_ = now;
  }
}

}  // namespace headrace
