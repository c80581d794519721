// Decodes items of tenants' plans for their loaders. A result is held for a moment, for other ranks
// that have the same rows, and is never written to a disk. Whatever goes wrong, the node declines,
// and the loader decodes the item itself.
#pragma once

#include <deque>

#include "base/fair_workers.h"
#include "base/ticker.h"
#include "node/decode/decode_queue.h"
#include "node/decode/planned_media.h"
#include "node/decode/worker.h"

namespace headrace::node {

// Thread-safe.
class Decodes {
 public:
  explicit Decodes(Site& site);

  // It never waits.
  void decode(const Asker& asker, cluster::DecodeRequest request, Respond respond);

 private:
  struct Lease;
  struct Waiter;
  struct Task;
  using Count = std::shared_ptr<std::atomic<uint64_t>>;
  using Queue = DecodeQueue<std::shared_ptr<Task>>;
  using Pool = std::deque<std::pair<std::string, std::unique_ptr<Worker>>>;  // By tenant.

  void prepare(const Asker& asker, const cluster::DecodeRequest& request, const Waiter& waiter);
  std::shared_ptr<Task> admit(const Tenant& tenant, const cluster::DecodeRequest& request,
                              Decoding work, const Waiter& waiter);
  void drop_held(uint64_t wanted_bytes);
  std::shared_ptr<Lease> lease(const Tenant& tenant, uint64_t bytes);
  void work(const std::stop_token& stop);
  Duration run(const std::string& tenant, const std::shared_ptr<Task>& task, Pool& pool);
  void finish(const std::shared_ptr<Task>& task, const Reply& reply);
  Reply declined(std::string_view why, Duration retry = {}, bool is_busy = false);
  Duration sweep();

  Site& site_;
  const DecodeOptions options_;
  PlannedMedia planned_;
  Count held_bytes_ = std::make_shared<std::atomic<uint64_t>>(0);
  std::atomic<bool> has_warned_{false};

  std::mutex mutex_;
  std::condition_variable_any added_;
  Queue queue_;
  std::map<std::string, Count> tenant_bytes_;
  std::map<std::string, std::shared_ptr<Task>> tasks_;  // Under way or held, by all that names one.
  std::deque<std::shared_ptr<Task>> held_;              // The oldest first.
  double spent_seconds_ = 1e-3;                         // Recent means.
  double spent_cost_ = 1e6;

  std::vector<std::jthread> threads_;
  FairWorkers preparers_{64, 32};
  Ticker sweeper_;
};

}  // namespace headrace::node
