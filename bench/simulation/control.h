// The catalog, and what the nodes do through it: heartbeats, readings and the settling of intents.
// Its cores take each transaction for as long as one took a real PostgreSQL with as many nodes.
#pragma once

#include <set>

#include "simulation/node.h"

namespace headrace::simulation {

class Control {
 public:
  // It makes so many nodes in each zone, with `copies` of every block.
  Control(World& world, std::array<size_t, 2> counts, uint32_t copies);

  const std::vector<std::unique_ptr<Node>>& nodes() const { return nodes_; }
  const std::shared_ptr<const cluster::View>& view() const { return current_->view; }

  void transact(Host& asker, double cost, uint64_t answer_bytes, Action done);
  void beat_soon(Node& node);
  void kill(Node& node);

  // `ready` is called when it is first whole. One that is not sealed takes more by `revise`.
  void submit(node::IntentRecord record, Action ready);
  void revise(const std::string& id, node::Files files, bool is_sealed);

  double busy_seconds() const { return busy_seconds_; }
  double longest_wait() const { return longest_wait_; }

 private:
  struct Ledger {
    std::map<const Node*, node::Report> reports;
    Action ready;
    uint64_t listed_bytes = 0;
  };

  void change(const std::function<void(node::Snapshot&)>& edit, bool tells_all);
  void read(Node& node);
  void beat(Node& node);
  void settle(const std::string& id, Node& node);
  void every(Node& node, double seconds, double first, const Action& action);

  World& world_;
  Host host_;
  std::multiset<double> cores_;  // When each is free.
  double busy_seconds_ = 0;
  double longest_wait_ = 0;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::shared_ptr<const node::Snapshot> current_;
  std::map<std::string, Ledger> ledgers_;
  std::set<const Node*> reading_;
  std::set<const Node*> beating_;
};

}  // namespace headrace::simulation
