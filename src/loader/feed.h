// Threads that build one rank's batches ahead of need, from a given step on.
#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "base/pipeline.h"
#include "intent/kept_intent.h"
#include "loader/batch.h"
#include "loader/loss_counter.h"
#include "loader/options.h"
#include "loader/prefetcher.h"

namespace headrace {

class JobReport;
class MediaFeed;

// Memory of the consumer's, such as pinned memory, for batches to be built in. Thread-safe.
class Loans {
 public:
  // `buffer` is dropped when its batch is, or when it proves too small.
  void lend(Buffer buffer, uint64_t bytes);
  Buffer take(uint64_t bytes);
  size_t size() const;

 private:
  mutable std::mutex mutex_;
  std::deque<std::pair<Buffer, uint64_t>> loans_;
};

// Belongs to one consumer. Dropping it stops the threads.
class Feed {
 public:
  Feed(const OpenRecipe& recipe, const Run& run, uint64_t first_step, const LoaderOptions& options,
       std::shared_ptr<Loans> loans);
  ~Feed();
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;

  bool ready() { return pipeline_->ready(); }
  size_t depth() const { return depth_; }

  // Whether the next batch, or the end, came in time.
  bool wait(std::chrono::milliseconds timeout);
  // None at the end of the run.
  std::optional<Batch> next();

 private:
  Pipeline<Batch>::Job plan_next();
  std::optional<PlannedStep> plan_own(uint64_t step);
  Batch build(const StepToRead& step, uint64_t turn);
  bool can_help();
  void tell_nodes(const OpenRecipe& recipe, const Run& run);

  LoaderOptions options_;
  BatchStyle style_;
  uint64_t next_step_;
  std::atomic<uint64_t> taken_step_;
  uint64_t end_step_;
  std::vector<std::shared_ptr<const Source>> sources_;
  std::shared_ptr<std::vector<std::string>> names_;
  std::unique_ptr<Plan> plan_;
  std::optional<LossCounter> loss_counter_;
  WindowCache windows_;
  std::shared_ptr<Loans> loans_;
  size_t depth_ = 0;
  std::unique_ptr<BufferPool> buffers_;
  std::atomic<bool> builds_are_quick_{false};
  std::stop_source stop_;
  std::unique_ptr<Prefetcher> prefetcher_;  // Null if all sources are local.
  std::unique_ptr<MediaFeed> media_;        // Null if all are text.
  uint64_t turns_ = 0;
  std::unique_ptr<Pipeline<Batch>> pipeline_;
  std::shared_ptr<JobReport> report_;  // Null unless this rank speaks to nodes.
  std::unique_ptr<KeptIntent> intent_;
};

// Throws kUsage unless the ranks can share the batch of every step from `step` on. With kNever,
// that of the recipe's last step.
void check_shapes(const Run& run, const std::vector<Stage>& stages, const Recipe& recipe,
                  uint64_t step, const LoaderOptions& options);

}  // namespace headrace
