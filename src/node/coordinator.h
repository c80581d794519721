// The steps that one node takes for the whole cluster. Each intent and channel falls to a node by
// hashing, and to another if that one dies. Every step may be taken twice, so there is no election.
#pragma once

#include <set>

#include "base/fair_workers.h"
#include "node/ledger.h"

namespace headrace::node {

// In a cluster of more nodes, only one looks whether an intent is whole.
inline constexpr size_t kMostReviewers = 32;

// Thread-safe.
class Coordinator {
 public:
  explicit Coordinator(Site& site);

  ~Coordinator();
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;

  void wake() { ticker_.wake(); }
  // This node's own outcome has changed, so it looks whether the intent's has.
  void review(const std::string& intent);

 private:
  struct Watch {
    Clock::time_point due;
    uint64_t done_bytes = 0;
    Clock::time_point moved_at = Clock::now();
    bool is_busy = false;
    bool is_wanted = false;
  };

  Duration tick();
  // Forgets idle watches, and gives the intents that `review` named.
  std::set<std::string> sweep_watches();
  bool is_own(const cluster::View& view, const std::string& place, const std::string& name) const;
  bool settles(const cluster::View& view, const IntentRecord& record) const;
  // Runs `step` on a worker, unless it is running or has run within `interval`. The steps of one
  // `line` take only some of the workers.
  void every(Duration interval, const std::string& line, const std::string& name,
             std::function<bool()> step);
  void watch_checkpoint(const std::shared_ptr<const IntentRecord>& record);
  void watch_leases(const cluster::View& view, bool has_expired);
  void watch_replication(bool is_raising);
  bool settle(const std::string& id);
  IntentState state_under_way(const IntentRecord& record, const Tally& all);
  bool finish(const IntentRecord& record, const std::string& stamp);

  Site& site_;
  std::mutex mutex_;
  std::map<std::string, Watch> watches_;
  std::unique_ptr<FairWorkers> workers_ = std::make_unique<FairWorkers>(32, 3);
  Ticker ticker_;
};

}  // namespace headrace::node
