// The acceptance checks of a recipe: real loaders are run on a sample of its steps.
#pragma once

#include "loader/explain.h"
#include "loader/feed.h"

namespace headrace {

// A loader, as the checks see it. Tests put faults behind this.
class Batches {
 public:
  virtual ~Batches() = default;

  virtual std::optional<Batch> next() = 0;
  virtual void seek(uint64_t step) = 0;
  virtual std::string state() = 0;
  virtual void load_state(std::string_view text) = 0;
};

using OpenBatches = std::function<std::unique_ptr<Batches>(const LoaderOptions&)>;

// Real loaders. They fail at damage, whatever the recipe's `on_error`.
OpenBatches loaders_of(Opener opener, Recipe recipe);

struct GateOptions {
  uint64_t steps = 8;  // At the start of each phase, and at the run's end.
  Duration timed = std::chrono::seconds(1);
  uint64_t least_tokens_per_second = 0;
};

struct Check {
  std::string name;
  bool is_ok = true;
  std::string detail;  // The first problem, or what was looked at.
};

// From the run's first step, or its state's, on.
std::vector<Check> run_checks(Explainer& run, const OpenBatches& open, const GateOptions& options);

}  // namespace headrace
