// A simulated node. Its scheduler, orders, fetch window, routes and rules for copies are the real
// ones. Its cache only notes which slices it has, and never fills up.
#pragma once

#include <list>

#include "node/scheduler.h"
#include "node/window.h"
#include "simulation/caller.h"

namespace headrace::simulation {

class Node final : public node::Workplace {
 public:
  Node(World& world, cluster::Member self, size_t zone);

  const cluster::Member& self() const { return self_; }
  Host& host() { return host_; }
  node::Scheduler& scheduler() { return scheduler_; }
  const std::shared_ptr<const node::Snapshot>& known() const { return known_; }
  void learn(const std::shared_ptr<const node::Snapshot>& known);

  // Calls to it are watched from then on.
  void doom() { is_doomed_ = true; }
  bool is_doomed() const { return is_doomed_; }
  bool is_dead() const { return is_dead_; }
  void at_death(Action action);
  void die();

  // When it can take up one more request.
  double turn(double now) { return requests_.next(now); }
  void look_up(const File& file, Action done);
  void serve(const Request& request, Host& asker, Answered answered);

  Clock::time_point now() const override { return world_.events.time_point(); }
  std::shared_ptr<const node::Snapshot> snapshot() const override { return known_; }
  std::unique_ptr<node::Orders> make_orders(const Intent& intent) override;
  std::unique_ptr<node::Copier> make_copier(const node::Errand& /*errand*/) override {
    throw Error(Code::kUnsupported, "durable copies are not simulated");
  }
  void retire(std::unique_ptr<node::Orders> /*orders*/) override {}
  void check(const node::Snapshot& /*known*/, const node::Errand& /*errand*/,
             const node::Order& /*order*/) const override {}
  bool bring(const node::Errand& errand, const node::Order& order, Done done) override;
  void preempt(const Account& /*account*/) override {}
  uint64_t window_bytes() const override { return window_.bytes(); }
  Clock::time_point turn_of(const node::Errand& /*errand*/) override { return {}; }
  void wake() override;
  void report_soon() override;

 private:
  using Filled = std::function<void(bool has_failed)>;
  struct Want {
    const File* file = nullptr;
    uint64_t index = 0;
    Slices slices = 0;
    uint32_t level = node::kAnyLevel;
    Filled filled;
    std::vector<uint64_t> passed;
    unsigned tries = 0;
  };
  struct Fill {
    Interval range;
    node::Route route;
    std::vector<Want> waiters;
  };
  using Fills = std::list<Fill>;
  struct Block {
    Slices present = 0;
    float heat = 0;
    uint32_t copies = 1;
    double used_at = 0;
    Fills fills;
  };

  Block& block_of(const File& file, uint64_t index);
  uint32_t spread_of(const Request& request, Block& block, uint32_t copies);
  void ask_origin(const File& file);
  void ensure(Want want);
  void start_fills();
  void fetch(Fills::iterator fill, size_t next);
  void finish(Fills::iterator fill, bool has_failed);
  void tick(uint64_t number);

  World& world_;
  cluster::Member self_;
  Host host_;
  Turns requests_;
  Caller caller_;
  std::shared_ptr<const node::Snapshot> known_;
  node::Scheduler scheduler_;
  node::FetchWindow window_;
  uint64_t ticks_ = 0;
  bool is_woken_ = false;

  std::unordered_map<const File*, std::vector<Action>> lookups_;
  std::unordered_map<const File*, double> seen_at_;
  std::unordered_map<uint64_t, Block> blocks_;
  std::map<uint32_t, std::deque<std::pair<uint64_t, Fills::iterator>>> queues_;  // By level.
  std::map<uint32_t, unsigned> running_;                                         // The same.
  uint64_t queued_ = 0;
  unsigned running_fills_ = 0;
  uint64_t running_bytes_ = 0;

  bool is_doomed_ = false;
  bool is_dead_ = false;
  std::vector<Action> at_death_;
};

}  // namespace headrace::simulation
