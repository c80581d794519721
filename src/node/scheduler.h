// Carries out this node's share of every intent.
//
// Tenants take turns by their shares, whatever their number of intents. Within one, priority goes
// first, and then the earliest deadline. An urgent intent stops all others for as long as it moves.
#pragma once

#include <deque>

#include "node/workplace.h"

namespace headrace::node {

enum class Outcome : std::uint8_t { kUnderWay, kWhole, kShort };

// One node's, on one intent. Its accounts are since its report before.
struct Report {
  std::string intent;
  std::string stamp;
  Outcome outcome = Outcome::kUnderWay;
  std::string problem;
  uint64_t done_bytes = 0;
  uint64_t moved_bytes = 0;
  uint64_t read_bytes = 0;
  double byte_hours = 0;
  bool is_news = false;  // Its outcome has changed.
};

// Thread-safe, and has no thread of its own. It must outlast the fetches that it has begun.
class Scheduler {
 public:
  Scheduler(const cluster::Member& self, Workplace& workplace)
      : self_(self), workplace_(workplace) {}

  // Does what can be done now, and returns how long it may rest unless it is woken.
  Duration tick();
  // After the last tick: drops the orders and the copiers.
  void stop();

  // Hands `write` what has changed. If that throws, it will be given again.
  void report(const std::function<void(const std::vector<Report>&)>& write);

 private:
  struct Task {
    std::shared_ptr<const IntentRecord> record;
    Errand errand;
    std::unique_ptr<Orders> orders;  // Null unless the intent is for this zone's cache.
    std::unique_ptr<Copier> copier;  // Null unless its destination is here.
    std::deque<Order> put_back;

    // Of the current pass over the orders.
    uint64_t pass = 0;
    std::string stamp;
    uint64_t done_bytes = 0;
    bool is_short = false;
    std::string problem;
    Clock::time_point resting_until;

    unsigned running = 0;
    bool is_paused = false;
    Outcome outcome = Outcome::kUnderWay;
    double byte_hours = 0;
    Report reported;  // With totals.
    Clock::time_point reported_at;
  };
  struct Finished {
    std::shared_ptr<Task> task;
    uint64_t pass = 0;
    Order order;
    std::optional<Error> failure;
  };

  void follow(const std::shared_ptr<const Snapshot>& known);
  std::shared_ptr<Task> make_task(const IntentRecord& record);
  void steer();
  bool must_give_way(const Task& task) const;
  static void restart(Task& task);
  void take_in(Finished& finished);
  bool issue(const std::shared_ptr<Task>& task);
  // The tasks that have orders, by tenant, the most urgent last.
  std::map<std::string, std::vector<std::shared_ptr<Task>>> line_up(Clock::time_point now);
  Duration issue_all();
  void judge(Task& task) const;

  const cluster::Member& self_;
  Workplace& workplace_;

  std::mutex finished_mutex_;
  std::vector<Finished> finished_;

  std::mutex mutex_;
  std::shared_ptr<const Snapshot> known_;
  std::map<std::string, std::shared_ptr<Task>> tasks_;
  std::vector<std::shared_ptr<Task>> ended_;  // Until their last report.
  std::map<std::string, double> served_;      // By tenant: bytes, over its share.
  double least_served_ = 0;
  uint64_t running_bytes_ = 0;
  Clock::time_point steered_at_;
  Clock::time_point ticked_at_;
};

}  // namespace headrace::node
