#include "loader/feed.h"

#include <algorithm>

#include "base/background.h"
#include "base/process.h"
#include "base/text.h"
#include "loader/job_report.h"
#include "loader/media/composer.h"
#include "loader/media/media_feed.h"

namespace headrace {
namespace {

// Small enough that a buffer is still in the processor's cache when its turn comes again.
constexpr uint64_t kPrefetchBytes = 12 * kMiB;
constexpr std::chrono::milliseconds kQuickBuild{2};
// With media a thread waits for its batch's items, and memory is what bounds the batches ahead.
constexpr unsigned kMediaThreads = 24;
constexpr size_t kMediaDepth = 48;

thread_local bool is_consumer = false;

Ranks ranks_of(const LoaderOptions& options) {
  return {{options.rank, options.rank + uint64_t{1}}, options.world_size};
}

uint64_t largest_batch_bytes(const Plan& plan, uint32_t world_size) {
  uint64_t tokens = 1;
  for (const Stage& stage : plan.stages()) {
    tokens = std::max(tokens, uint64_t{stage.shape.batch} / world_size * stage.shape.seq_len);
  }
  return 3 * sizeof(int64_t) * tokens;
}

void check_shape(const Shape& shape, uint64_t step, uint32_t world_size,
                 const std::string& origin) {
  const std::string when = step == 0 ? "" : fmt::format(" from step {}", step);
  if (shape.batch % world_size != 0) {
    throw Error(Code::kUsage, "{}: global_batch is {}{}, which the world size {} does not divide",
                origin, shape.batch, when, world_size)
        .with_hint(fmt::format("use a global_batch such as {}; under model parallelism, pass the "
                               "data-parallel rank and world_size",
                               divide_up(shape.batch, world_size) * world_size));
  }
  const uint64_t tokens = uint64_t{shape.batch} / world_size * shape.seq_len;
  if (tokens >= uint64_t{1} << 31U) {
    throw Error(Code::kUsage, "{}: a rank's batch has {} tokens{}, and cu_seqlens counts to 2^31",
                origin, format_count(tokens), when);
  }
}

void check_context(uint32_t seq_len, const ContextSlice& context, const std::string& origin) {
  if (seq_len % context.chunks() == 0) return;
  throw Error(Code::kUsage,
              "{}: rows of {} tokens cannot be cut into {} equal chunks for context_size={}",
              origin, seq_len, context.chunks(), context.size);
}

}  // namespace

void Loans::lend(Buffer buffer, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  loans_.emplace_back(std::move(buffer), bytes);
}

Buffer Loans::take(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  while (!loans_.empty()) {
    const auto [buffer, lent_bytes] = std::move(loans_.front());
    loans_.pop_front();
    if (lent_bytes >= bytes) return buffer;
  }
  return nullptr;
}

size_t Loans::size() const {
  const std::lock_guard lock(mutex_);
  return loans_.size();
}

void check_shapes(const Run& run, const std::vector<Stage>& stages, const Recipe& recipe,
                  uint64_t step, const LoaderOptions& options) {
  const ContextSlice context =
      run.shuffle.packing == Packing::kSample ? ContextSlice() : options.context;
  for (const uint32_t length : run.bucket_lengths) check_context(length, context, recipe.origin);
  const uint64_t end = recipe.steps.value_or(kNever);
  for (size_t i = 0; i < stages.size() && stages[i].first_step < end; ++i) {
    if (i + 1 < stages.size() && stages[i + 1].first_step <= std::min(step, end - 1)) continue;
    check_shape(stages[i].shape, stages[i].first_step, options.world_size, recipe.origin);
    if (run.bucket_lengths.empty()) check_context(stages[i].shape.seq_len, context, recipe.origin);
  }
}

Feed::Feed(const OpenRecipe& recipe, const Run& run, uint64_t first_step,
           const LoaderOptions& options, std::shared_ptr<Loans> loans)
    : options_(options),
      style_{.pad_id = recipe.recipe().pad_id.value_or(run.pad_id),
             .shifted_labels = options.shifted_labels,
             .masks_damage = recipe.recipe().error_budget.has_value(),
             .context = options.context},
      next_step_(run.first_unskipped(first_step)),
      taken_step_(next_step_),
      end_step_(recipe.recipe().steps.value_or(kNever)),
      sources_(recipe.sources_of(run)),
      names_(std::make_shared<std::vector<std::string>>()),
      plan_(make_plan(run, sources_)),
      windows_(sources_, options.memory_bytes),
      loans_(std::move(loans)) {
  check_shapes(run, plan_->stages(), recipe.recipe(), next_step_, options);
  if (options.counts_loss_tokens) loss_counter_.emplace(run, sources_, style_.masks_damage);
  for (const auto& source : sources_) names_->push_back(source->name());
  // The consumer builds batches too when it would otherwise wait, so it counts as one of the cores.
  unsigned threads =
      options.threads != 0 ? options.threads : std::clamp(available_cores() - 1, 1U, 4U);
  media_ = MediaFeed::make(recipe, run, options, style_);
  const uint32_t row_tokens = media_ ? media_->row_tokens().value_or(1) : 1;
  if (media_ && media_->row_tokens())
    check_context(row_tokens, options.context, recipe.recipe().origin);
  const uint64_t batch_bytes =
      divide_up(largest_batch_bytes(*plan_, options.world_size) * std::max(row_tokens, 1U),
                options.context.size);
  if (media_ && batch_bytes * options.context.size / (3 * sizeof(int64_t)) >= uint64_t{1} << 31U)
    throw Error(Code::kUsage,
                "{}: a rank's batch has more tokens than the 2^31 that cu_seqlens counts to",
                recipe.recipe().origin);
  depth_ =
      options.prefetch != 0
          ? options.prefetch
          : std::max<uint64_t>(threads + 1, std::min<uint64_t>(kPrefetchBytes / batch_bytes, 32));
  if (options.prefetch == 0 &&
      recipe.cache()) {  // Bursts of fetches keep the threads from the cores.
    depth_ = std::max(depth_, std::min<uint64_t>(8 * kPrefetchBytes / batch_bytes, 8));
  }
  if (media_) {
    if (options.prefetch == 0)
      depth_ = std::clamp<uint64_t>(16 * kPrefetchBytes / batch_bytes, depth_,
                                    std::max(depth_, kMediaDepth));
    threads = static_cast<unsigned>(std::min<size_t>(depth_, kMediaThreads));
  }
  buffers_ = std::make_unique<BufferPool>(2 * (depth_ + 2) * batch_bytes);
  if (recipe.cache()) {
    prefetcher_ = std::make_unique<Prefetcher>(
        [this](uint64_t step) { return plan_own(step); }, next_step_, sources_, windows_,
        recipe.cache(),
        std::make_unique<Forecaster>(run, sources_, ranks_of(options),
                                     Interval{std::min(next_step_, end_step_), end_step_},
                                     recipe.cache()));
  }
  pipeline_ = std::make_unique<Pipeline<Batch>>([this] { return plan_next(); }, threads, depth_,
                                                media_ != nullptr);
  if (prefetcher_ && options.rank == 0 && options.context.rank == 0) tell_nodes(recipe, run);
}

// One rank speaks for all: the plan is the same at any world size.
void Feed::tell_nodes(const OpenRecipe& recipe, const Run& run) {
  if (!recipe.intents()) return;
  if (auto client = std::dynamic_pointer_cast<cluster::Client>(recipe.intents())) {
    report_ = std::make_shared<JobReport>(std::move(client), recipe.recipe().origin,
                                          options_.world_size, taken_step_);
  }
  const auto pace = [this, start = Clock::now(), first = taken_step_.load()] {
    const uint64_t step =
        std::max(media_ ? taken_step_.load() : prefetcher_->fetched_step(), first);
    return RunPace{step, static_cast<double>(step - first) / seconds_of(since(start))};
  };
  intent_ = std::make_unique<KeptIntent>(report_ ? report_ : recipe.intents(),
                                         Intent{.kind = Intent::Kind::kPlan,
                                                .state = encode_state(run, taken_step_),
                                                .end_step = end_step_},
                                         pace);
}

Feed::~Feed() {
  stop_.request_stop();
  for (const auto& source : sources_) source->cancel();
}

std::optional<PlannedStep> Feed::plan_own(uint64_t step) {
  return plan_step(*plan_, step, end_step_, ranks_of(options_));
}

Pipeline<Batch>::Job Feed::plan_next() {
  if ((prefetcher_ || media_) && !is_consumer) run_in_background();
  const Interruptible until_stopped(stop_.get_token());
  std::optional<StepToRead> step;
  if (prefetcher_) {
    step = prefetcher_->next();
  } else if (const auto planned = plan_own(next_step_)) {
    next_step_ = planned->step + 1;
    step = windows_.open(*planned);
  }
  if (!step) return {};
  const auto labels =
      loss_counter_ ? std::optional(loss_counter_->count(step->step)) : std::nullopt;
  return [this, labels, turn = turns_++, step = std::move(*step)] {
    Batch batch = build(step, turn);
    batch.global_loss_tokens = labels;
    return batch;
  };
}

std::optional<Batch> Feed::next() {
  if (media_) media_->note_asking();
  std::optional<Batch> batch = pipeline_->take([] {});
  if (batch) taken_step_.store(batch->step + 1, std::memory_order_relaxed);
  if (batch && report_) report_->note_taken(batch->step);
  if (batch && media_) media_->note_taken(*batch);
  return batch;
}

Batch Feed::build(const StepToRead& step, uint64_t turn) {
  const Interruptible until_stopped(stop_.get_token());
  const auto asked = Clock::now();
  if (prefetcher_) prefetcher_->wait_for(step.step);
  const auto start = prefetcher_ ? Clock::now() : asked;
  std::vector<RowToRead> balanced;
  if (step.balancing.group > 1) balanced = balanced_rows(step);
  const std::vector<RowToRead>& rows = step.balancing.group > 1 ? balanced : step.rows;
  const uint32_t seq_len = media_ ? media_->row_tokens().value_or(step.seq_len) : step.seq_len;
  Batch batch{.step = step.step,
              .rows = static_cast<uint32_t>(rows.size()),
              .seq_len = seq_len,
              .width = seq_len / style_.context.size,
              .source_names = names_};
  if (media_) media_->build(turn, rows, batch);
  batch.buffer = loans_->take(batch.bytes());
  if (!batch.buffer) batch.buffer = buffers_->acquire(std::max<uint64_t>(batch.bytes(), 1));
  fill_batch(rows, style_, batch);
  if (media_) mark_blocks(batch, *batch.media);
  batch.ready_after = since(asked);
  builds_are_quick_.store(batch.ready_after - (start - asked) < kQuickBuild,
                          std::memory_order_relaxed);
  return batch;
}

// Sleeping and being woken takes as long as a small batch. Slow work is left to the threads, so
// that the consumer can always be interrupted.
bool Feed::can_help() {
  return !media_ && builds_are_quick_.load(std::memory_order_relaxed) &&
         (!prefetcher_ ||
          (prefetcher_->has_fetched(taken_step_ + depth_) && windows_.memory().cached_bytes == 0));
}

bool Feed::wait(std::chrono::milliseconds timeout) {
  is_consumer = true;
  const auto start = Clock::now();
  if (media_) media_->note_asking();
  while (can_help() && !pipeline_->ready() && pipeline_->help()) {
  }
  const bool is_ready = pipeline_->wait(timeout);
  if (report_) report_->note_wait(since(start));
  return is_ready;
}

}  // namespace headrace
