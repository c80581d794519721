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
#include "loader/media/media_source.h"
#include "loader/recipe_file.h"
#include "plan/plan.h"

namespace headrace {

// About what is fetched for a window of a remote source.
struct WindowCost {
  uint64_t index_bytes = 0;
  uint64_t token_bytes = 0;
  uint64_t row_bytes = 0;    // For one row by itself.
  bool may_be_whole = true;  // Large media is read item by item.
};

// One source of a run. One that an edit removed is opened only if an earlier step is asked for.
// Thread-safe.
class Source final : public Lengths {
 public:
  struct Opened {
    // One of these, or for a source that has left the recipe neither.
    std::shared_ptr<const Dataset> dataset;
    std::shared_ptr<const MediaSource> media;
    std::shared_ptr<Meter> meter = std::make_shared<Meter>();
  };

  // Throws kState unless the data is what `facts` say.
  static Opened open(const Opener& opener, const std::string& name, uint64_t seed,
                     const SourceFacts& facts);

  Source(Opener opener, std::string name, const Run& run, Opened opened, PlanAids aids,
         bool will_scan_index);

  const std::string& name() const { return name_; }
  bool is_media() const { return facts_.is_media(); }
  // The first is for text, and the second for media.
  std::shared_ptr<const Dataset> dataset() const { return opened().dataset; }
  std::shared_ptr<const MediaSource> media() const { return opened().media; }
  // One of its places that is far, if any is.
  const Place* remote() const;
  const std::optional<TokenizerInfo>& tokenizer() const;
  // About those that reading all of it fetches.
  uint64_t stored_bytes() const;
  Meter& meter() const { return *meter_; }
  // Those of its recipe.
  const PlanAids& aids() const { return aids_; }

  DocumentStarts of_documents(Interval documents) const override;
  DocumentStarts covering(Interval tokens) const override;
  std::vector<Traits> traits_of(std::span<const Piece> pieces) const override;
  std::vector<uint32_t> cut(const Piece& piece, uint32_t row) const override;

  // Where the samples of a window of media lie, in ranges that each make a good request.
  std::vector<StoredRange> ranges_of(const Window& window) const;
  // The tokens of a window of text. Only for a geometry by documents does it read the index.
  std::vector<Interval> tokens_of(const Window& window) const;
  WindowCost cost_of(const PlannedRow& row) const;

  // Makes long scans of lengths throw kCancelled.
  void cancel() const { cancelled_ = true; }

 private:
  const Opened& opened() const;

  Opener opener_;
  std::string name_;
  uint64_t seed_;
  SourceFacts facts_;
  std::shared_ptr<Meter> meter_;
  PlanAids aids_;
  mutable std::atomic<bool> cancelled_{false};
  mutable std::atomic<bool> will_scan_index_;
  mutable std::mutex mutex_;
  mutable Opened opened_;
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

  const std::vector<std::shared_ptr<const MediaSource>>& media() const { return media_; }

  // By source number, for `fresh_run` or a run resumed into it.
  std::vector<std::shared_ptr<const Source>> sources_of(const Run& run) const;

 private:
  Opener opener_;
  Recipe recipe_;
  std::map<std::string, Source::Opened> opened_;
  std::vector<std::shared_ptr<const MediaSource>> media_;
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
