// Runs a node's scheduler: on its cache, its fills and the real clock, with a thread of its own.
#pragma once

#include "node/fills.h"
#include "node/scheduler.h"

namespace headrace::node {

// Thread-safe. `fills` must be stopped before it is dropped.
class Dispatcher final : public Workplace {
 public:
  Dispatcher(Site& site, Fills& fills);

  ~Dispatcher() override;
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  Scheduler& scheduler() { return scheduler_; }

  Clock::time_point now() const override { return Clock::now(); }
  std::shared_ptr<const Snapshot> snapshot() const override { return site_.snapshot(); }
  std::unique_ptr<Orders> make_orders(const Intent& intent) override;
  std::unique_ptr<Copier> make_copier(const Errand& errand) override;
  void retire(std::unique_ptr<Orders> orders) override;
  void check(const Snapshot& known, const Errand& errand, const Order& order) const override;
  bool bring(const Errand& errand, const Order& order, Done done) override;
  void preempt(const Account& account) override { fills_.preempt(account); }
  uint64_t window_bytes() const override { return fills_.window_bytes(); }
  Clock::time_point turn_of(const Errand& errand) override;
  void wake() override { ticker_.wake(); }
  void report_soon() override { site_.report_soon(); }

 private:
  struct Crew {
    Workers copiers{2};
    Workers urgent_copiers{2};  // The others may all be waiting, half done.
    Workers closer{1};
  };

  Site& site_;
  Fills& fills_;
  Scheduler scheduler_;
  std::unique_ptr<Crew> crew_ = std::make_unique<Crew>();
  Ticker ticker_;
};

}  // namespace headrace::node
