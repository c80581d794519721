#include "loader/loader.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/process.h"
#include "loader/method.h"

namespace headrace {
namespace {

constexpr unsigned kMostThreads = 256;
constexpr unsigned kMostPrefetch = 4096;

void check_options(const LoaderOptions& options) {
  if (options.rank >= options.world_size) {
    throw Error(Code::kUsage, "rank must be below world_size, and they are {} and {}", options.rank,
                options.world_size);
  }
  if (options.threads > kMostThreads || options.prefetch > kMostPrefetch) {
    throw Error(Code::kUsage, "threads may be at most {}, and prefetch {}", kMostThreads,
                kMostPrefetch);
  }
  if (options.context.rank >= options.context.size || options.context.size > kLongestRow) {
    throw Error(Code::kUsage, "context_rank must be below context_size, and they are {} and {}",
                options.context.rank, options.context.size);
  }
  if (options.context.size > 1 && !options.shifted_labels) {
    throw Error(Code::kUsage, "context_size needs labels='shifted'")
        .with_hint("a model that shifted a slice's labels would be wrong at the end of each chunk");
  }
}

std::string log_folder(const Opener& opener, const std::string& typed) {
  const Place folder = opener(typed);
  if (!folder.is_remote()) return folder.key;
  throw Error(Code::kUsage, "run_log must be a folder on a file system, not {}", folder.key)
      .with_hint("`headrace cp -r` can ship it, and `headrace report` reads it anywhere");
}

}  // namespace

Loader::Loader(std::function<Opener()> make_opener, Recipe recipe, LoaderOptions options)
    : make_opener_(std::move(make_opener)),
      recipe_(std::move(recipe)),
      options_(std::move(options)) {
  check_options(options_);
  if (!options_.run_log.empty()) options_.run_log = log_folder(make_opener_(), options_.run_log);
  run_ = live().recipe.fresh_run();
  options_.metrics_address.clear();  // The port is this process's, and not a forked child's.
  // Earlier phases are checked with the first batch, since a resume may be about to skip them.
  check_shapes(run_, flatten(run_), recipe_, kNever, options_);
}

Loader::~Loader() { abandon_if_forked(); }

void Loader::abandon_if_forked() {
  // It is leaked: its threads are gone, and may have held its locks.
  if (generation_ != fork_generation()) std::ignore = live_.release();
  generation_ = fork_generation();
}

Loader::Live& Loader::live() {
  abandon_if_forked();
  if (!live_) {
    auto opened = std::make_unique<Live>(make_opener_(), recipe_, options_);
    if (!run_.edits.empty()) {
      resume_run({run_, step_}, opened->recipe.fresh_run());  // Is it the same data?
      opened->monitor.follow(run_, step_);
    }
    live_ = std::move(opened);
  }
  return *live_;
}

Plan& Loader::plan() {
  Live& now = live();
  if (!now.plan) now.plan = make_plan(run_, now.recipe.sources_of(run_));
  return *now.plan;
}

bool Loader::ready() {
  abandon_if_forked();
  return live_ && live_->feed && live_->feed->ready();
}

Feed& Loader::feed() {
  Live& now = live();
  if (!now.feed) {
    auto made = std::make_unique<Feed>(now.recipe, run_, step_, options_, now.loans);
    now.monitor.start();
    now.feed = std::move(made);
  }
  return *now.feed;
}

bool Loader::wait(std::chrono::milliseconds timeout) {
  const auto start = Clock::now();
  const bool is_ready = feed().wait(timeout);
  live_->monitor.add_wait(since(start));
  return is_ready;
}

std::optional<Batch> Loader::next() {
  while (!ready()) wait(std::chrono::seconds(1));
  std::optional<Batch> batch;
  try {
    batch = feed().next();
    if (batch && !batch->damage.empty()) spend_error_budget(*batch);
  } catch (const std::exception& problem) {
    live_->monitor.add_error(step(), problem);
    pause();
    throw;
  }
  if (batch) {
    step_ = batch->step + 1;
    live_->monitor.add(*batch);
  } else {
    live_->monitor.pause();
  }
  return batch;
}

void Loader::spend_error_budget(const Batch& batch) {
  uint64_t damaged = damaged_;
  for (const Damage& damage : batch.damage) {
    if (damage.is_undecodable)
      replaced_.emplace((*batch.source_names)[damage.source], damage.document.value_or(0));
    if (damage.is_undecodable && replaced_.size() > recipe_.replace_budget) {
      throw Error(Code::kCorrupt,
                  "{}; with this, rank {} would pass its replace_budget of {} samples that cannot "
                  "be decoded",
                  damage.problem, options_.rank, recipe_.replace_budget)
          .with_hint(
              "raise replace_budget in [media], or index it with --on-error skip; `headrace verify "
              "--decode` finds what the index took for sound");
    }
    if (!damage.is_undecodable && ++damaged > recipe_.error_budget.value_or(0)) {
      throw Error(Code::kCorrupt,
                  "{}; with this, rank {} would pass its error_budget of {} damaged segments",
                  damage.problem, options_.rank, recipe_.error_budget.value_or(0))
          .with_hint("`headrace verify` names all the damaged files");
    }
  }
  damaged_ = damaged;
}

Json Loader::stats() { return live().monitor.stats(); }

Json Loader::method() { return method_of(live().recipe, run_); }

std::optional<uint64_t> Loader::steps() { return steps_of(plan(), recipe_); }

std::optional<uint64_t> Loader::batches() {
  const std::optional<uint64_t> all = steps();
  return all ? std::optional(*all - run_.skipped_before(*all)) : std::nullopt;
}

void Loader::skip(uint64_t count) {
  if (count == 0) return;
  Interval skipped{step_, step_ + std::min(count, kMostRows - step_)};
  for (const Interval& other : run_.skips) {
    if (other.end <= step_ || other.begin >= skipped.end) continue;
    skipped.end = std::min(skipped.end + (other.end - std::max(other.begin, step_)), kMostRows);
  }
  expect_step(plan(), recipe_, skipped.end - 1, skipped.end);
  Run run = run_;
  run.skips.push_back(skipped);
  run.skips = joined(std::move(run.skips));
  run.called_skips.push_back(skipped);
  run.called_skips = joined(std::move(run.called_skips));
  replace_run(std::move(run), skipped.end);
}

void Loader::seek(uint64_t step) {
  if (step == step_) return;
  if (step > 0) expect_step(plan(), recipe_, step - 1, step);
  pause();
  step_ = step;
  live().monitor.move_to(step);
}

std::string Loader::state() {
  const bool has_counts =
      run_.shuffle.has_buckets() || std::ranges::any_of(run_.edits, [](const Edit& edit) {
        return std::ranges::any_of(edit.curriculum.sources,
                                   [](const auto& source) { return source.second.max_epochs > 0; });
      });
  return encode_state(has_counts ? plan().run_with_counts(step_) : run_, step_);
}

void Loader::load_state(std::string_view text) {
  const State saved = decode_state(text, "the state");
  Run run = resume_run(saved, live().recipe.fresh_run());
  check_shapes(run, flatten(run), recipe_, saved.step, options_);
  replace_run(std::move(run), saved.step);
}

void Loader::replace_run(Run run, uint64_t step) {
  pause();
  live().monitor.follow(run, step);
  live_->plan.reset();
  run_ = std::move(run);
  step_ = step;
}

void Loader::pause() {
  abandon_if_forked();
  if (!live_) return;
  live_->feed.reset();
  live_->monitor.pause();
}

void Loader::close() {
  pause();
  if (live_) live_->monitor.release_port();
}

void Loader::lend(Buffer buffer, uint64_t bytes) { live().loans->lend(std::move(buffer), bytes); }

size_t Loader::loans_wanted() {
  const Live& now = live();
  // The threads may start half their depth at once.
  const size_t enough = now.feed ? (now.feed->depth() / 2) + 2 : 0;
  return enough - std::min(enough, now.loans->size());
}

}  // namespace headrace
