// Counts of what one rank has consumed, and of its waits. docs/monitoring.md defines them.
#pragma once

#include <map>

#include "base/histogram.h"
#include "loader/batch.h"

namespace headrace {

// Not thread-safe.
class Counts {
 public:
  // The batches that follow are of this run.
  void follow(const Run& run, std::shared_ptr<const std::vector<Stage>> stages);
  // The time until the next batch is not a step's, and the wait for it is a start.
  void pause();

  void add_wait(Duration wait) { pending_wait_ += wait; }
  void add(const Batch& batch, Clock::time_point now);

  uint64_t batches() const { return ready_us_.count(); }
  Json as_json();

 private:
  struct OfSource {
    uint64_t rows = 0;
    uint64_t tokens = 0;
    uint64_t repeated_tokens = 0;
    double due_tokens = 0;  // By its weights.
  };

  struct OfShape {
    uint64_t batches = 0;
    uint64_t tokens = 0;
  };

  struct OfMedia {
    std::array<uint64_t, 3> items{};  // By kind.
    uint64_t bytes = 0;
    Duration own_time{};
    Duration node_time{};
    uint64_t node_items = 0;
    uint64_t late_items = 0;
    unsigned threads = 0;
  };

  void settle_stage();
  void add_media(const BatchMedia& media);
  Json media_json() const;
  void add_time(const Batch& batch, uint64_t tokens, Clock::time_point now);
  Json samples_json() const;
  Json training_json() const;

  std::map<std::string, OfSource> sources_;
  std::vector<OfSource*> by_number_;
  std::shared_ptr<const std::vector<Stage>> stages_;
  const Stage* stage_ = nullptr;
  Interval stage_steps_;
  uint64_t stage_tokens_ = 0;  // Not yet in `due_tokens`.

  Histogram lengths_;
  uint64_t over_long_ = 0;
  uint64_t continued_ = 0;
  uint64_t repeats_ = 0;
  uint64_t damaged_ = 0;
  uint64_t replaced_ = 0;
  std::optional<OfMedia> media_;
  bool is_by_rows_ = false;  // Whether weights are shares of rows, whatever their tokens.

  std::map<std::pair<uint32_t, uint32_t>, OfShape> shapes_;  // By seq_len and rows.
  uint64_t loss_tokens_ = 0;
  double attention_cost_ = 0;
  Histogram ready_us_;

  bool is_running_ = false;
  Clock::time_point last_batch_at_;
  Duration pending_wait_{};  // Since the last batch.
  Duration start_wait_{};
  Duration failed_wait_{};  // For batches that never came.
  Histogram wait_us_;
  Histogram step_ns_;
  double step_squares_ = 0;
  uint64_t timed_tokens_ = 0;
  uint64_t timed_loss_tokens_ = 0;
};

// "p50", "p95", "p99", "max" and "total", each times `scale`, and "count".
Json quantiles_of(const Histogram& histogram, double scale);

}  // namespace headrace
