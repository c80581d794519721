#include "frontend/gateway/gateway.h"

#include "base/settings.h"
#include "cluster/cluster_store.h"
#include "node/node.h"

namespace headrace::gateway {
namespace {

constexpr uint64_t kSmallBodyBytes = 16 * kKiB;

// The nodes of the zone keep remote pools' blocks, this one among them.
FrontSettings front_of(const node::Site& site, const Opener& pools) {
  return {.cache = {.disk_bytes = 0, .memory_bytes = 16 * kMiB},
          .opener = cluster::with_cluster(pools, site.client_for(std::string(node::kOperator))),
          .read_ahead_bytes = 48 * kMiB};
}

}  // namespace

struct Gateway::Pump {
  ReadBody read;
  std::string owner;
  std::shared_ptr<BodySink> sink;
};

Gateway::Gateway(node::Node& node, const Opener& pools)
    : node_(node),
      site_(node.site()),
      volumes_(node.site().options.catalog, pools),
      sources_(front_of(node.site(), pools)),
      readers_(std::make_unique<FairWorkers>(48, 32)),
      // Those that commit together share a transaction. Each holds a buffer while a pool is slow.
      writers_(std::make_unique<FairWorkers>(64, 48)) {}

void Gateway::stop() {
  std::unique_lock lock(stopping_);
  const auto readers = std::move(readers_);
  const auto writers = std::move(writers_);
  lock.unlock();
}

Caller Gateway::caller_for(std::shared_ptr<const node::Snapshot> known,
                           std::shared_ptr<const node::Tenant> tenant) const {
  return Caller::of(std::move(known), std::move(tenant), site_.self.zone);
}

bool Gateway::is_open(const node::Snapshot& known) const { return node_.is_open(known); }

bool Gateway::is_open_to(const node::Snapshot& known, const Incoming& request) const {
  if (!is_open(known) || !request.is_from_loopback || !request.header("origin").empty())
    return false;
  const auto host = parse_url("http://" + std::string(request.header("host")));
  return !host || host->is_loopback() || host->host.ends_with(".localhost");
}

void Gateway::post(Work work, const std::string& owner, std::function<void()> task) {
  const std::shared_lock lock(stopping_);
  if (!readers_) return;
  (work == Work::kRead ? readers_ : writers_)->post(owner, [task = std::move(task)] {
    const TimeLimit limit(kLongestTask, "the request");
    task();
  });
}

void Gateway::receive(Incoming& request, const std::string& owner, std::shared_ptr<BodySink> sink) {
  const std::string body = std::move(request.body);
  const auto state = request.read_body ? Received::State::kMore : Received::State::kLast;
  pump(std::make_shared<Pump>(Pump{std::move(request.read_body), owner, std::move(sink)}),
       {state, body});
}

// NOLINTNEXTLINE(misc-no-recursion): each call is on a worker's own stack.
void Gateway::pump(const std::shared_ptr<Pump>& pump, const Received& received) {
  try {
    if (received.state == Received::State::kCut) throw CutOff();
    counters().gateway_received_bytes += received.bytes.size();
    if (!received.bytes.empty()) pump->sink->take(received.bytes);
    if (received.state == Received::State::kMore) {
      pump->sink->pause();
      pump->read([this, pump](Received next) {
        post(Work::kWrite, pump->owner,
             [this, pump, next = std::move(next)] { this->pump(pump, next); });
      });
      return;
    }
    pump->sink->finish();
  } catch (...) {
    pump->sink->fail(std::current_exception());
  }
  pump->sink.reset();
}

void Gateway::send(Reply& reply, const std::string& owner, std::shared_ptr<Source> source,
                   Interval range) {
  counters().gateway_sent_bytes += range.size();
  if (range.size() <= kSmallBodyBytes) {
    reply.body.resize(range.size());
    if (range.size() > 0) sources_.read(*source, range.begin, reply.body);
    return;
  }
  struct Rest {
    std::shared_ptr<Source> source;
    Interval range;
    ReplyPiece ready;
  };
  ReplyPiece first = sources_.piece(*source, range);
  reply.rest_bytes = range.size();
  range.begin += first.size();
  const auto rest = std::make_shared<Rest>(Rest{std::move(source), range, std::move(first)});
  reply.write_rest = [this, owner, rest](std::function<void(ReplyPiece)> give) {
    if (rest->ready.size() > 0) {
      give(std::exchange(rest->ready, {}));
      return;
    }
    post(Work::kRead, owner, [this, rest, give = std::move(give)] {
      ReplyPiece piece;
      try {
        piece = sources_.piece(*rest->source, rest->range);
        rest->range.begin += piece.size();
      } catch (const std::exception& error) {
        warn(fmt::format("an answer was broken off: {}", error.what()));
      }
      give(std::move(piece));
    });
  };
}

}  // namespace headrace::gateway
