// One rank's batches of a run. docs/loader.md is the manual.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "loader/monitor.h"

namespace headrace {

// One thread may call it at a time. Threads start with the first `wait` or `next`. It may be used
// in the child of a fork, where it goes on from the same step with threads and files of its own.
class Loader {
 public:
  // `make_opener` is called once in each process.
  Loader(std::function<Opener()> make_opener, Recipe recipe, LoaderOptions options);
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  // Whether `next` would return at once.
  bool ready();

  // Whether `next` became ready in time.
  bool wait(std::chrono::milliseconds timeout);

  // None at the end of the run. After a failure the step has not moved, and the next call tries it
  // again.
  std::optional<Batch> next();

  // The step that `next` gives.
  uint64_t step() const { return run_.first_unskipped(step_); }
  // None if the run is endless.
  std::optional<uint64_t> steps();
  // Those that are not skipped.
  std::optional<uint64_t> batches();
  // Leaves out the next `count` batches, and records that in the state.
  void skip(uint64_t count);
  // Refuses a step past the run's end.
  void seek(uint64_t step);

  // JSON. It counts what was consumed, never what was built ahead, and is equal on all ranks.
  std::string state();
  // If the recipe differs from the state's, it applies from the state's step. Changes nothing if it
  // throws.
  void load_state(std::string_view text);

  // Of what this process has consumed. See docs/monitoring.md.
  Json stats();
  std::string metrics_url() { return live().monitor.metrics_url(); }
  Json method();

  // Stops the threads and frees their memory; `next` starts them again.
  void pause();
  // As `pause`, and frees the port of the metrics too.
  void close();

  // Batches are built in lent memory when there is some. `loans_wanted` keeps a feed supplied.
  void lend(Buffer buffer, uint64_t bytes);
  size_t loans_wanted();

 private:
  // All that has threads, locks or files, and so cannot cross a fork.
  struct Live {
    Live(Opener opener, const Recipe& wanted, const LoaderOptions& options)
        : recipe(std::move(opener), wanted), monitor(recipe, options) {}

    OpenRecipe recipe;
    Monitor monitor;
    std::shared_ptr<Loans> loans = std::make_shared<Loans>();
    std::unique_ptr<Plan> plan;  // For the caller's own questions.
    std::unique_ptr<Feed> feed;
  };

  Live& live();
  void abandon_if_forked();
  Plan& plan();
  Feed& feed();
  void replace_run(Run run, uint64_t step);
  void spend_error_budget(const Batch& batch);

  std::function<Opener()> make_opener_;
  Recipe recipe_;
  LoaderOptions options_;
  Run run_;
  uint64_t step_ = 0;  // After the last batch, and so perhaps skipped.
  uint64_t damaged_ = 0;
  std::set<std::pair<std::string, uint64_t>> replaced_;  // Sources and documents.

  std::unique_ptr<Live> live_;
  uint64_t generation_ = 0;
};

}  // namespace headrace
