#include "loader/loader.h"

#include <algorithm>
#include <set>

#include "base/process.h"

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
}

// The row lengths at which a source could retire before `step`.
std::set<uint32_t> limited_seq_lens(const Plan& plan, uint32_t source, uint64_t step) {
  std::set<uint32_t> seq_lens;
  for (const Stage& stage : plan.stages()) {
    if (stage.first_step < step && stage.max_epochs[source] > 0 &&
        (stage.shares[source] > 0 || stage.reserve[source] > 0)) {
      seq_lens.insert(stage.shape.seq_len);
    }
  }
  return seq_lens;
}

}  // namespace

Loader::Loader(std::function<Opener()> make_opener, Recipe recipe, const LoaderOptions& options)
    : make_opener_(std::move(make_opener)), recipe_(std::move(recipe)), options_(options) {
  check_options(options_);
  run_ = live().recipe.fresh_run();
  counts_.resize(run_.sources.size());
  // Earlier phases are checked with the first batch, since a resume may be about to skip them.
  check_world_size(flatten(run_), recipe_, kNever, options_.world_size);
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
    auto opened = std::make_unique<Live>(Live{OpenRecipe(make_opener_(), recipe_)});
    if (!run_.edits.empty()) resume_run({run_, step_}, opened->recipe.fresh_run());  // Same data?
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
  if (!now.feed) now.feed = std::make_unique<Feed>(now.recipe, run_, step_, options_, now.loans);
  return *now.feed;
}

bool Loader::wait(std::chrono::milliseconds timeout) {
  const auto start = std::chrono::steady_clock::now();
  const bool is_ready = feed().wait(timeout);
  stats_.wait_seconds +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return is_ready;
}

std::optional<Batch> Loader::next() {
  while (!ready()) wait(std::chrono::seconds(1));
  std::optional<Batch> batch;
  try {
    batch = feed().next();
  } catch (...) {
    pause();
    throw;
  }
  if (batch) {
    ++step_;
    count(*batch);
  }
  return batch;
}

void Loader::count(const Batch& batch) {
  ++stats_.batches;
  stats_.capacity_tokens += batch.size();
  for (const SourceRows& some : batch.counts) {
    counts_[some.source].rows += some.rows;
    counts_[some.source].tokens += some.tokens;
  }
}

LoaderStats Loader::stats() const {
  LoaderStats stats = stats_;
  auto counts = counts_.begin();
  for (const auto& source : run_.sources) {
    stats.sources[source.first].rows += counts->rows;
    stats.sources[source.first].tokens += counts->tokens;
    ++counts;
  }
  if (live_ && generation_ == fork_generation() && live_->recipe.cache()) {
    stats.hit_bytes = live_->recipe.cache()->counters().hit_bytes;
    stats.fetched_bytes = live_->recipe.cache()->counters().fetched_bytes;
  }
  return stats;
}

std::optional<uint64_t> Loader::steps() { return steps_of(plan(), recipe_); }

void Loader::seek(uint64_t step) {
  if (step == step_) return;
  if (step > 0) expect_step(plan(), recipe_, step - 1, step);
  pause();
  step_ = step;
}

std::string Loader::state() {
  if (run_.shuffle.packing != Packing::kWhole) return encode_state(run_, step_);
  Run run = run_;
  uint32_t number = 0;
  for (auto& source : run.sources) {
    for (const uint32_t seq_len : limited_seq_lens(plan(), number, step_)) {
      source.second.counted_rows[seq_len] = plan().rows_in_epoch(number, seq_len);
    }
    ++number;
  }
  return encode_state(run, step_);
}

void Loader::load_state(std::string_view text) {
  const State saved = decode_state(text, "the state");
  Run run = resume_run(saved, live().recipe.fresh_run());
  check_world_size(flatten(run), recipe_, saved.step, options_.world_size);
  pause();
  live_->plan.reset();
  stats_ = stats();
  run_ = std::move(run);
  counts_.assign(run_.sources.size(), {});
  step_ = saved.step;
}

void Loader::pause() {
  abandon_if_forked();
  if (live_) live_->feed.reset();
}

void Loader::lend(Buffer buffer, uint64_t bytes) { live().loans->lend(std::move(buffer), bytes); }

size_t Loader::loans_wanted() {
  const Live& now = live();
  // The threads may start half their depth at once.
  const size_t enough = now.feed ? (now.feed->depth() / 2) + 2 : 0;
  return enough - std::min(enough, now.loans->size());
}

}  // namespace headrace
