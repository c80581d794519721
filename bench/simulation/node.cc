#include "simulation/node.h"

#include <cmath>

#include "node/copies.h"
#include "node/fills.h"
#include "simulation/control.h"

namespace headrace::simulation {
namespace {

constexpr unsigned kMostTries = 8;
constexpr uint64_t kHeadBytes = 200;
constexpr double kRemembered = 30;

Duration duration_of(double seconds) { return Duration(static_cast<int64_t>(1e6 * seconds)); }

// A real node works the plan out for itself. Here that is done once for all.
class PlannedOrders final : public node::Orders {
 public:
  PlannedOrders(const World& world, const cluster::Member& self) : world_(world), self_(self) {}

  void follow(const std::shared_ptr<const node::IntentRecord>& /*record*/,
              const std::shared_ptr<const cluster::View>& view) override {
    view_ = view;
  }
  void restart() override { next_ = 0; }
  bool is_exhausted() const override { return next_ == world_.planned.size(); }

  std::optional<node::Order> next() override {
    const cluster::View::Pool& pool = *view_->pool_of(kOrigin);
    const cluster::Member* const own = view_->find(self_.id);
    while (!is_exhausted()) {
      const node::Order& order = world_.planned[next_++];
      if (pool.rank_of(own, object_name("", order.object.place), order.index, self_.copies))
        return order;
    }
    return std::nullopt;
  }

 private:
  const World& world_;
  const cluster::Member& self_;
  std::shared_ptr<const cluster::View> view_;
  size_t next_ = 0;
};

}  // namespace

Node::Node(World& world, cluster::Member self, size_t zone)
    : world_(world),
      self_(std::move(self)),
      host_(zone, world.machine.node_rate),
      requests_(world.machine.node_requests),
      caller_(world, host_),
      scheduler_(self_, *this) {}

void Node::learn(const std::shared_ptr<const node::Snapshot>& known) {
  if (known_ && known_->now_ms >= known->now_ms) return;
  known_ = known;
  wake();
}

void Node::at_death(Action action) {
  if (is_dead_) {
    action();
  } else {
    at_death_.push_back(std::move(action));
  }
}

void Node::die() {
  is_dead_ = true;
  for (const Action& action : std::exchange(at_death_, {})) action();
}

void Node::wake() {
  if (!std::exchange(is_woken_, true)) world_.events.after(0, [this] { tick(++ticks_); });
}

void Node::tick(uint64_t number) {
  if (number != ticks_ || is_dead_) return;
  is_woken_ = false;
  world_.events.after(seconds_of(scheduler_.tick()), [this, number] { tick(number); });
}

void Node::report_soon() { world_.control->beat_soon(*this); }

std::unique_ptr<node::Orders> Node::make_orders(const Intent& intent) {
  return intent.kind == Intent::Kind::kPlan ? std::make_unique<PlannedOrders>(world_, self_)
                                            : node::make_file_orders(self_);
}

Node::Block& Node::block_of(const File& file, uint64_t index) {
  return blocks_[(uint64_t{file.number} << 32U) | index];
}

bool Node::bring(const node::Errand& errand, const node::Order& order, Done done) {
  const File& file = world_.files.at(order.object.place);
  Block& block = block_of(file, order.index);
  block.copies = std::max<uint32_t>(block.copies, errand.account->copies);
  if ((order.slices & ~block.present) == 0) return true;
  ensure({&file, order.index, order.slices, node::kAnyLevel, [done = std::move(done)](bool failed) {
            done(failed ? std::optional(Error(Code::kIo, "its nodes are down")) : std::nullopt);
          }});
  return false;
}

// As Lookups: a checkpoint's files are remembered, and those who ask while a request is under way
// share the next.
void Node::look_up(const File& file, Action done) {
  const auto seen = seen_at_.find(&file);
  const bool is_known =
      (seen != seen_at_.end() && world_.events.now() - seen->second < kRemembered) ||
      std::ranges::any_of(known_->intents, [&file](const auto& entry) {
        return entry.second->find(file.object.place) != nullptr;
      });
  if (file.is_sealed && is_known) {
    done();
    return;
  }
  const auto [found, is_new] = lookups_.try_emplace(&file);
  found->second.push_back(std::move(done));
  if (is_new) ask_origin(file);
}

void Node::ask_origin(const File& file) {
  world_.network.get(host_, 0, [this, &file, askers = std::exchange(lookups_[&file], {})] {
    seen_at_[&file] = world_.events.now();
    if (lookups_[&file].empty()) {
      lookups_.erase(&file);
    } else {
      ask_origin(file);
    }
    for (const Action& done : askers) done();
  });
}

// The heat is as BlockCache has it, and the rest as in Reads.
uint32_t Node::spread_of(const Request& request, Block& block, uint32_t copies) {
  const double idle = world_.events.now() - std::exchange(block.used_at, world_.events.now());
  block.heat *= static_cast<float>(std::exp2(-idle / 2));
  if (!request.is_from_client) return 0;
  block.heat += static_cast<float>(request.range.size()) /
                static_cast<float>(bytes_of(block.present | slices_of(request.range),
                                            request.file->object.bytes_in(request.index)));
  if (request.copies == 0) return 0;
  copies = std::max(copies, node::copies_for_heat(block.heat, request.copies, world_.reads_per_copy,
                                                  world_.most_copies));
  if (copies <= request.copies) return 0;
  copies =
      std::min(copies, static_cast<uint32_t>(known_->view->pool_of(kOrigin)->size_of(self_.zone)));
  return copies > request.copies ? copies : 0;
}

void Node::serve(const Request& request, Host& asker, Answered answered) {
  if (is_dead_) return;
  Block& block = block_of(*request.file, request.index);
  Answer answer{.copies = block.copies};
  if (request.copies > std::max(block.copies, self_.copies))
    answer.copies = known_->copies_of(request.file->object.place, self_.zone);
  answer.spread = spread_of(request, block, answer.copies);
  auto reply = [this, &asker, answer, bytes = request.range.size(), asked_at = world_.events.now(),
                answered = std::move(answered)](bool has_failed) mutable {
    if (answer.spread > 0) answer.kind = Answer::kSpread;
    if (has_failed) answer.kind = Answer::kFailure;
    answer.waited = world_.events.now() - asked_at;
    world_.network.send(host_, asker, answer.kind == Answer::kBytes ? bytes : kHeadBytes,
                        [answer, answered = std::move(answered)] { answered(answer); });
  };
  if (answer.spread > 0 || (slices_of(request.range) & ~block.present) == 0) {
    reply(false);
  } else {
    ensure({request.file, request.index, slices_of(request.range), request.level, std::move(reply),
            request.passed});
  }
}

void Node::ensure(Want want) {
  Block& block = block_of(*want.file, want.index);
  const Slices missing = want.slices & ~block.present;
  if (missing == 0) {
    want.filled(false);
    return;
  }
  const uint64_t bytes = want.file->object.bytes_in(want.index);
  for (Fill& fill : block.fills) {
    if ((slices_of(fill.range) & slices_of(span_of(missing, bytes))) == 0 ||
        fill.route.level > want.level)
      continue;
    fill.waiters.push_back(std::move(want));
    return;
  }
  const node::Standpoint standpoint{&self_, known_->view, 0, [&](const cluster::Member& member) {
                                      return std::ranges::count(want.passed, member.hash) > 0 ||
                                             caller_.is_resting(member);
                                    }};
  Fill& fill = block.fills.emplace_back(
      Fill{span_of(first_run_of(missing), bytes),
           node::route_to(standpoint, want.file->object.place, want.index, want.level, "")});
  fill.waiters.push_back(std::move(want));
  queues_[fill.route.level].emplace_back(queued_++, std::prev(block.fills.end()));
  start_fills();
}

// The oldest first, within the limits of Fills.
void Node::start_fills() {
  while (true) {
    auto best = queues_.end();
    for (auto queue = queues_.begin(); queue != queues_.end(); ++queue) {
      if (queue->second.empty()) continue;
      const auto [number, fill] = queue->second.front();
      const bool has_room = running_fills_ < node::Fills::kMostRunning &&
                            running_bytes_ + fill->range.size() <= node::Fills::kMostRunningBytes;
      if ((has_room || running_[queue->first] == 0) &&
          (best == queues_.end() || number < best->second.front().first))
        best = queue;
    }
    if (best == queues_.end()) return;
    const auto fill = best->second.front().second;
    best->second.pop_front();
    ++running_fills_, ++running_[best->first], running_bytes_ += fill->range.size();
    fetch(fill, 0);
  }
}

// As node::fetch: each node of the route in turn, and then the origin.
void Node::fetch(Fills::iterator fill, size_t next) {
  const node::Route& route = fill->route;
  const double start = world_.events.now();
  const auto note = [this, fill, start](const std::string& kind, double waited) {
    window_.note(std::to_string(fill->route.level), kind, fill->range.size(),
                 duration_of(world_.events.now() - start - waited));
  };
  while (next < route.nodes.size() && caller_.is_resting(*route.nodes[next])) ++next;
  if (next < route.nodes.size()) {
    const Want& want = fill->waiters.front();
    caller_.read(*route.nodes[next], {want.file, want.index, fill->range, 0, route.level - 1},
                 [this, fill, next, note](const Answer& answer) {
                   if (is_dead_) return;
                   if (answer.kind == Answer::kSilence) {
                     fetch(fill, next + 1);
                     return;
                   }
                   if (fill->route.crosses_zones) note("zone", std::min(answer.waited, 0.5));
                   finish(fill, answer.kind != Answer::kBytes);
                 });
  } else if (route.level > node::Route::kOtherZone) {
    world_.events.after(0, [this, fill] { finish(fill, true); });
  } else {
    world_.network.get(host_, fill->range.size(), [this, fill, note] {
      note(std::to_string(std::bit_width(fill->range.size())), 0);
      finish(fill, false);
    });
  }
}

void Node::finish(Fills::iterator fill, bool has_failed) {
  if (is_dead_) return;
  --running_fills_, --running_[fill->route.level], running_bytes_ -= fill->range.size();
  std::vector<Want> waiters = std::move(fill->waiters);
  Block& block = block_of(*waiters[0].file, waiters[0].index);
  if (!has_failed) {
    block.present |= slices_of(fill->range);
    world_.moved_bytes += fill->range.size();
  }
  block.fills.erase(fill);
  start_fills();
  for (Want& want : waiters) {
    if (has_failed && ++want.tries == kMostTries) {
      want.filled(true);
    } else {
      ensure(std::move(want));
    }
  }
}

}  // namespace headrace::simulation
