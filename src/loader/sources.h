// Opens a recipe and its datasets, and joins them to a run.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/meter.h"
#include "cache/host_cache.h"
#include "dataset/dataset.h"
#include "loader/recipe_file.h"
#include "plan/plan.h"

namespace headrace {

// About what is fetched for a window of a remote source.
struct WindowCost {
  uint64_t index_bytes = 0;
  uint64_t token_bytes = 0;
  uint64_t row_bytes = 0;  // For one row by itself.
};

// One source of a run. One that an edit removed is opened only if an earlier step is asked for.
// Thread-safe.
class Source final : public Lengths {
 public:
  struct Opened {
    std::shared_ptr<const Dataset> dataset;  // Null for a source that has left the recipe.
    std::shared_ptr<Meter> meter = std::make_shared<Meter>();
  };

  Source(Opener opener, std::string name, SourceFacts facts, Opened opened, PlanAids aids,
         bool will_scan_index);

  const std::string& name() const { return name_; }
  std::shared_ptr<const Dataset> dataset() const;
  Meter& meter() const { return *meter_; }
  // Those of its recipe.
  const PlanAids& aids() const { return aids_; }

  DocumentStarts of_documents(Interval documents) const override;
  DocumentStarts covering(Interval tokens) const override;

  // The tokens of a window. Only for a geometry by documents does it read the index.
  std::vector<Interval> tokens_of(const Window& window) const;
  WindowCost cost_of(const PlannedRow& row) const;

  // Makes long scans of lengths throw kCancelled.
  void cancel() const { cancelled_ = true; }

 private:
  Opener opener_;
  std::string name_;
  SourceFacts facts_;
  std::shared_ptr<Meter> meter_;
  PlanAids aids_;
  mutable std::atomic<bool> cancelled_{false};
  mutable std::atomic<bool> will_scan_index_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Dataset> dataset_;
};

// A recipe with its datasets open. Immutable.
class OpenRecipe {
 public:
  OpenRecipe(Opener opener, Recipe recipe);

  const Recipe& recipe() const { return recipe_; }

  // The run that starts with this recipe.
  const Run& fresh_run() const { return run_; }

  // That which its remote sources are read through. Null if all are local.
  const std::shared_ptr<HostCache>& cache() const { return cache_; }

  // Null unless nodes serve some source.
  const std::shared_ptr<IntentSink>& intents() const { return intents_; }

  // By source number, for `fresh_run` or a run resumed into it.
  std::vector<std::shared_ptr<const Source>> sources_of(const Run& run) const;

 private:
  Opener opener_;
  Recipe recipe_;
  std::map<std::string, Source::Opened> opened_;
  PlanAids aids_;
  std::shared_ptr<HostCache> cache_;
  std::shared_ptr<IntentSink> intents_;
  Run run_;
};

std::unique_ptr<Plan> make_plan(const Run& run,
                                const std::vector<std::shared_ptr<const Source>>& sources);

// Under `balance`: the size of its groups, and which slots of some whole groups are wanted.
struct Balancing {
  uint32_t group = 1;
  Interval wanted;
};

// One rank's rows of one step. Under `balance` they are all that it could get, which takes no
// lengths.
struct PlannedStep {
  uint64_t step = 0;
  uint32_t seq_len = 0;
  std::vector<PlannedRow> rows;
  Balancing balancing;
};

// The ranks whose rows are wanted.
struct Ranks {
  Interval ranks;
  uint32_t world_size = 1;
};

// The first step from `step` on that is not skipped. None from `end_step` on, and past the end of
// the run.
std::optional<PlannedStep> plan_step(Plan& plan, uint64_t step, uint64_t end_step,
                                     const Ranks& ranks);

// By the plan and the recipe's `steps`; none if the run is endless.
std::optional<uint64_t> steps_of(Plan& plan, const Recipe& recipe);

// Throws kUsage, saying that the run does not reach `asked`, unless it has `step`.
void expect_step(Plan& plan, const Recipe& recipe, uint64_t step, uint64_t asked);

}  // namespace headrace
