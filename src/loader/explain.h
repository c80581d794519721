// Answers questions about a run without reading its tokens: what a step holds, where a document is
// read, and how the run divides among its sources.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dataset/origins.h"
#include "loader/batch.h"
#include "loader/media/decoding.h"

namespace headrace {

// What the plan puts in a segment of media. One that cannot be decoded is replaced only later.
struct ExplainedSample {
  std::string key;
  std::shared_ptr<const OpenSample> sample;
  std::vector<Decoding> items;
};

struct ExplainedSegment {
  uint64_t step = 0;
  Segment segment;  // Its row is in the global batch.
  std::string source;
  std::optional<Origin> origin;
  std::optional<ExplainedSample> sample;
};

class Explainer {
 public:
  // With a saved state, the run is the one that a loader would resume into.
  Explainer(OpenRecipe recipe, const std::optional<State>& state);

  const OpenRecipe& open_recipe() const { return recipe_; }
  const Recipe& recipe() const { return recipe_.recipe(); }
  const Run& run() const { return run_; }
  const std::vector<std::shared_ptr<const Source>>& sources() const { return sources_; }
  Plan& plan() { return *plan_; }
  // The state's, or 0.
  uint64_t first_step() const { return first_step_; }
  const std::shared_ptr<HostCache>& cache() const { return recipe_.cache(); }

  std::vector<ExplainedSegment> step(uint64_t step);

  // In its source's first `epochs` epochs, by step. Skipped steps are left out.
  std::vector<ExplainedSegment> document(const std::string& source, uint64_t document,
                                         uint64_t epochs);

  std::optional<Origin> origin_of(uint32_t source, uint64_t document);
  uint32_t number_of(const std::string& source) const;

 private:
  std::vector<ExplainedSegment> segments(uint64_t step, Interval slots,
                                         const std::function<bool(const Piece&)>& wanted);

  OpenRecipe recipe_;
  Run run_;
  uint64_t first_step_;
  std::vector<std::shared_ptr<const Source>> sources_;
  std::unique_ptr<Plan> plan_;
  std::map<uint32_t, Origins> origins_;
};

}  // namespace headrace
