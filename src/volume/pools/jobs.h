// The jobs that tend a volume's pools, each done by one process at a time. A lease only saves work:
// two that both do a job lose nothing.
#pragma once

#include <atomic>

#include "base/ticker.h"
#include "volume/tables.h"

namespace headrace::volume {

inline constexpr std::string_view kRepairJob = "repair";
inline constexpr std::string_view kScrubJob = "scrub";
inline constexpr std::string_view kLifecycleJob = "lifecycle";

struct JobRow {
  std::string holder;  // Its host and process. Empty unless its lease lasts.
  int64_t mark = 0;    // The job's own, from one turn to the next.
  int64_t done_ms = 0;
  bool is_called_for = false;
};

JobRow read_job(const Scope& scope, std::string_view job);

// It will have a turn soon, which starts after this.
void call_for(const Scope& scope, std::string_view job);

// While it lives, this thread's waits throw kCancelled once another has the lease.
class Lease {
 public:
  // Null if another has it, or if its last turn ended less than its `interval` ago and nobody has
  // called for it.
  static std::unique_ptr<Lease> take_if_due(const Tables& tables, std::string_view job,
                                            const std::function<Duration(const JobRow&)>& interval);
  // From whoever has it.
  static std::unique_ptr<Lease> seize(const Tables& tables, std::string_view job);

  Lease(const Tables& tables, std::string_view job, std::string holder, JobRow row);
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  // As it was when it was taken.
  const JobRow& row() const { return row_; }
  // It is written with the next renewal.
  void set_mark(int64_t mark) { mark_ = mark; }
  // Whether it has been called for since the turn began, or this was last asked.
  bool answer_call();
  // Without this, the job is still due.
  void finish() { is_finished_ = true; }

 private:
  void write(bool is_last);

  const Tables& tables_;
  std::string_view job_;
  std::string holder_;
  JobRow row_;
  std::atomic<int64_t> mark_;
  std::atomic<bool> is_lost_{false};
  bool is_finished_ = false;
  bool has_rested_ = false;
  Interruptible until_lost_;
  Ticker renewal_;
};

// Holds a job to a rate. Belongs to one thread.
class Pacer {
 public:
  // 0 is no limit.
  explicit Pacer(uint64_t bytes_per_second) : rate_(bytes_per_second) {}

  // Waits until those before have had their time.
  void spend(uint64_t bytes);
  // How much to read or write at once, or kNever. Small steps keep others' reads quick, so they are
  // as small as still keeps up the rate.
  uint64_t step_bytes() const {
    return rate_ == 0 || step_bytes_ >= kObjectBytes ? kNever : step_bytes_;
  }

 private:
  static constexpr uint64_t kSmallestStep = 64 * kKiB;

  uint64_t rate_;
  uint64_t step_bytes_ = kSmallestStep;
  Duration allowed_{};  // For the last.
  Clock::time_point free_at_;
};

}  // namespace headrace::volume
