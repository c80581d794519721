// Adds to each renewal of a plan how its job fares, for the nodes' status page.
#pragma once

#include <atomic>
#include <deque>

#include "cluster/client.h"

namespace headrace {

// The consumer's thread makes the notes, and one other renews.
class JobReport final : public IntentSink {
 public:
  JobReport(std::shared_ptr<cluster::Client> client, std::string recipe, uint32_t ranks,
            uint64_t first_step);

  void note_taken(uint64_t step);
  // As in `stats()`, the wait for the first batch is no stall.
  void note_wait(Duration wait);

  std::string submit(const Intent& intent) override { return client_->submit(intent); }
  void renew(const std::string& id, std::optional<RunPace> pace) override;
  void cancel(const std::string& id) override { client_->cancel(id); }

 private:
  struct Reading {
    Clock::time_point at;
    uint64_t step = 0;
    Duration stalled{};
  };

  Json describe();

  std::shared_ptr<cluster::Client> client_;
  std::string recipe_;
  uint32_t ranks_;
  std::atomic<uint64_t> next_step_;
  std::atomic<bool> has_had_batch_{false};
  std::atomic<Duration::rep> stalled_{0};
  std::deque<Reading> recent_;
};

}  // namespace headrace
