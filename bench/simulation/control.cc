#include "simulation/control.h"

#include "cache/page.h"
#include "node/coordinator.h"
#include "node/roster.h"

namespace headrace::simulation {
namespace {

constexpr uint64_t kReadingBytes = 25'000;
constexpr uint64_t kRowBytes = 60;

}  // namespace

Control::Control(World& world, std::array<size_t, 2> counts, uint32_t copies)
    : world_(world), host_(0, world.machine.catalog_rate) {
  world.control = this;
  for (int core = 0; core < static_cast<int>(world.machine.catalog_cores); ++core) cores_.insert(0);
  std::vector<cluster::Member> members;
  for (size_t zone = 0; zone < counts.size(); ++zone) {
    for (size_t number = 0; number < counts.at(zone); ++number) {
      cluster::Member& member = members.emplace_back(
          cluster::Member{.id = fmt::format("{:012x}", world.events.draw() >> 16U),
                          .zone = kZones.at(zone),
                          .copies = copies,
                          .origins = {{std::string(kOrigin), "", kZones[0]}}});
      member.hash = hash_bytes(member.id);
      world.nodes[member.hash] =
          nodes_.emplace_back(std::make_unique<Node>(world, member, zone)).get();
    }
  }
  node::Snapshot first{.taken_at = world.events.time_point(),
                       .view = std::make_shared<const cluster::View>(std::move(members))};
  first.tenants["job"] = std::make_shared<const node::Tenant>(node::Tenant{"job"});
  current_ = std::make_shared<const node::Snapshot>(std::move(first));
  const double reading = seconds_of(node::kBetweenReadings);
  const double heartbeat =
      seconds_of(node::between_heartbeats(nodes_.size(), node::Options().dead_after));
  for (const auto& one : nodes_) {
    Node& node = *one;
    node.learn(current_);
    every(node, reading, reading * world.events.uniform(), [this, &node] { read(node); });
    every(node, heartbeat, heartbeat * world.events.uniform(), [this, &node] { beat(node); });
  }
}

void Control::every(Node& node, double seconds, double first, const Action& action) {
  world_.events.after(first, [this, &node, seconds, action] {
    if (node.is_dead()) return;
    action();
    every(node, seconds, seconds, action);
  });
}

// It takes two round trips.
void Control::transact(Host& asker, double cost, uint64_t answer_bytes, Action done) {
  world_.events.after(1.5 * world_.network.round_trip(asker, host_),
                      [this, &asker, cost, answer_bytes, done = std::move(done)]() mutable {
                        auto core = cores_.extract(cores_.begin());
                        longest_wait_ = std::max(longest_wait_, core.value() - world_.events.now());
                        core.value() = std::max(core.value(), world_.events.now()) + cost;
                        busy_seconds_ += cost;
                        world_.events.at(
                            *cores_.insert(std::move(core)),
                            [this, &asker, answer_bytes, done = std::move(done)]() mutable {
                              world_.network.send(host_, asker, answer_bytes, std::move(done));
                            });
                      });
}

void Control::read(Node& node) {
  if (node.is_dead() || !reading_.insert(&node).second) return;
  const node::Snapshot& old = *node.known();
  const bool has_changed = old.view != current_->view;
  uint64_t bytes = kReadingBytes + (has_changed ? kRowBytes * nodes_.size() : 0);
  for (const auto& [id, record] : current_->intents) {
    const auto known = old.intents.find(id);
    if (known == old.intents.end() || known->second->revision != record->revision)
      bytes += ledgers_[id].listed_bytes;
  }
  transact(node.host(), has_changed ? world_.machine.change_cost : world_.machine.reading_cost,
           bytes, [this, &node, seen = current_] {
             reading_.erase(&node);
             node.learn(seen);
           });
}

void Control::beat_soon(Node& node) {
  if (!beating_.insert(&node).second) return;
  world_.events.after(0, [this, &node] {
    beating_.erase(&node);
    beat(node);
  });
}

void Control::beat(Node& node) {
  node.scheduler().report([&](const std::vector<node::Report>& reports) {
    transact(node.host(), world_.machine.heartbeat_cost, kRowBytes, [this, &node, reports] {
      for (const node::Report& report : reports) {
        ledgers_[report.intent].reports[&node] = report;
        if (report.is_news && nodes_.size() <= node::kMostReviewers) settle(report.intent, node);
      }
    });
  });
}

void Control::settle(const std::string& id, Node& node) {
  if (!ledgers_[id].ready) return;
  transact(node.host(), world_.machine.tally_cost, kRowBytes * nodes_.size(), [this, id] {
    const node::IntentRecord& record = *current_->intents.at(id);
    Ledger& ledger = ledgers_[id];
    const std::string stamp = record.stamp_under(*view());
    const bool is_whole =
        std::ranges::all_of(view()->members(), [&](const cluster::Member& member) {
          const node::Report& report = ledger.reports[world_.nodes.at(member.hash)];
          return !record.is_in(member.zone) ||
                 (report.stamp == stamp && report.outcome == node::Outcome::kWhole);
        });
    if (is_whole && record.is_sealed && ledger.ready) std::exchange(ledger.ready, {})();
  });
}

void Control::change(const std::function<void(node::Snapshot&)>& edit, bool tells_all) {
  node::Snapshot fresh = *current_;
  ++fresh.now_ms;  // Nodes go by it to tell the later of two.
  fresh.taken_at = world_.events.time_point();
  edit(fresh);
  current_ = std::make_shared<const node::Snapshot>(std::move(fresh));
  if (!tells_all) return;
  for (const auto& node : nodes_)
    world_.events.after(world_.network.round_trip(host_, node->host()) / 2,
                        [this, told = node.get()] { read(*told); });
}

void Control::kill(Node& node) {
  node.die();
  world_.events.after(seconds_of(node::Options().dead_after), [this, &node] {
    std::vector<cluster::Member> members = view()->members();
    std::erase_if(members, [&node](const auto& member) { return member.id == node.self().id; });
    change(
        [&](node::Snapshot& fresh) {
          fresh.view = std::make_shared<const cluster::View>(std::move(members));
        },
        false);
  });
}

void Control::submit(node::IntentRecord record, Action ready) {
  const std::string id = record.id;
  record.tenant = "job";
  record.place = kOrigin;
  ledgers_[id] = {.ready = std::move(ready),
                  .listed_bytes = node::encode_files(*record.files).size()};
  change(
      [&](node::Snapshot& fresh) {
        fresh.intents[id] = std::make_shared<const node::IntentRecord>(std::move(record));
      },
      true);
  Node& settler = **std::ranges::find(nodes_, false, &Node::is_doomed);
  every(settler, 1, 1, [this, id, &settler] { settle(id, settler); });
}

void Control::revise(const std::string& id, node::Files files, bool is_sealed) {
  node::IntentRecord record = *current_->intents.at(id);
  ++record.revision;
  record.is_sealed = is_sealed;
  ledgers_[id].listed_bytes = node::encode_files(files).size();
  record.files = std::make_shared<const node::Files>(std::move(files));
  change(
      [&](node::Snapshot& fresh) {
        fresh.intents[id] = std::make_shared<const node::IntentRecord>(std::move(record));
      },
      true);
}

}  // namespace headrace::simulation
