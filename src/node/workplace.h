// All that a scheduler knows and acts on, its clock included. A node has one, and so has each node
// of a simulation.
#pragma once

#include "node/copier.h"
#include "node/orders.h"

namespace headrace::node {

// On whose behalf an order is carried out.
struct Errand {
  std::shared_ptr<const Tenant> tenant;
  std::shared_ptr<Account> account;
  std::string path;        // See Shares.
  std::string via;         // See Route.
  bool may_cross = false;  // Its origin is not known to be in this zone.
  bool is_urgent = false;
};

class Workplace {
 public:
  // As Fills::Done.
  using Done = std::function<void(const std::optional<Error>& failure)>;

  virtual ~Workplace() = default;

  virtual Clock::time_point now() const = 0;
  virtual std::shared_ptr<const Snapshot> snapshot() const = 0;

  virtual std::unique_ptr<Orders> make_orders(const Intent& intent) = 0;
  virtual std::unique_ptr<Copier> make_copier(const Errand& errand) = 0;
  // Drops them without waiting: a planner may take a moment to stop.
  virtual void retire(std::unique_ptr<Orders> orders) = 0;

  // Throws a refusal.
  virtual void check(const Snapshot& known, const Errand& errand, const Order& order) const = 0;
  // Holds the order's slices. True if they are here; or else it fetches them, and calls `done`.
  virtual bool bring(const Errand& errand, const Order& order, Done done) = 0;
  virtual void preempt(const Account& account) = 0;

  // How much may be under way, and when an errand may next start a fetch.
  virtual uint64_t window_bytes() const = 0;
  virtual Clock::time_point turn_of(const Errand& errand) = 0;

  // These ask for a `tick` and a `report`. Neither waits, and `wake` is called on any thread.
  virtual void wake() = 0;
  virtual void report_soon() = 0;
};

}  // namespace headrace::node
