// Copies tensors into memory that is laid out as their files, and writes the files behind the
// caller. A state larger than that memory streams through it.
#pragma once

#include <atomic>

#include "base/workers.h"
#include "checkpoint/snapshot.h"
#include "checkpoint/source.h"
#include "checkpoint/staging.h"
#include "store/place.h"

namespace headrace::checkpoint {

struct GpuSource;

// Files on their way to a folder. Thread-safe.
class Writing {
 public:
  struct Job {
    Place folder;
    std::string id;  // Salts the shards' sums. With none, no sums are written.
    std::vector<ShardPlan> shards;
    // These run in the background: the first before any write, the second beside the shards, and
    // the third once all else is durable.
    std::function<void()> first;
    std::function<void(const Job&)> beside;
    std::function<void()> last;
  };

  explicit Writing(Job job) : job_(std::move(job)) {}

  const Job& job() const { return job_; }
  bool has_succeeded() const;

  // Returns once no thread works on it, and throws the first failure.
  void wait();

 private:
  friend class Stager;

  // Runs a task, unless another has failed.
  void attempt(const std::function<void()>& task);
  void begin();
  void end_task();
  void fail(std::exception_ptr failure);

  Job job_;
  std::mutex first_mutex_;
  bool has_begun_ = false;
  std::exception_ptr first_failure_;
  std::atomic<size_t> tasks_{1};  // The staging is one.
  std::atomic<bool> has_failed_{false};
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::exception_ptr failure_;
  bool is_done_ = false;
};

class Stager {
 public:
  Stager(uint64_t memory_bytes, bool is_remote);

  Staging& memory() { return memory_; }
  size_t segments_for(std::span<const ShardPlan> shards) const;

  // Returns once `source` has given every byte, or a write has failed. Throws only what `source` or
  // an interrupt throws, which fails the writing too. One thread may call it at a time.
  // What exceeds the memory would keep the caller waiting anyway, so that much is written straight
  // from `gpu`, as far as it can be.
  void stage(const std::shared_ptr<Writing>& writing, const Source& source,
             const GpuSource* gpu = nullptr);

 private:
  class File;
  struct Segment;

  void post(Workers& workers, const std::shared_ptr<Writing>& writing, std::function<void()> task);
  void stage_files(const std::shared_ptr<Writing>& writing, const Source& source,
                   const GpuSource* gpu);

  Staging memory_;
  Workers writers_;
  Workers summers_{3};
};

}  // namespace headrace::checkpoint
