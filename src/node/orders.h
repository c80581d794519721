// One node's share of an intent, as blocks to fetch in order.
#pragma once

#include "node/site.h"

namespace headrace::node {

struct Order {
  ObjectVersion object;
  uint64_t index = 0;
  Slices slices = 0;
  Worth worth;
  bool is_extra = false;

  uint64_t bytes() const { return bytes_of(slices, object.bytes_in(index)); }
};

// Belongs to the scheduler's thread. No call waits.
class Orders {
 public:
  virtual ~Orders() = default;

  // Whenever the catalog has been read.
  virtual void follow(const std::shared_ptr<const IntentRecord>& record,
                      const std::shared_ptr<const cluster::View>& view) = 0;
  // From the first again.
  virtual void restart() = 0;

  virtual std::optional<Order> next() = 0;
  // Whether `next` has given all that is wanted for now.
  virtual bool is_exhausted() const = 0;
  // Why it has given up, if it has.
  virtual std::string problem() const { return ""; }
};

std::unique_ptr<Orders> make_file_orders(const cluster::Member& self);

// It works the plan out on a thread of its own, which calls `wake` when there is more.
std::unique_ptr<Orders> make_plan_orders(Site& site, std::function<void()> wake);

}  // namespace headrace::node
