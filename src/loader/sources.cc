#include "loader/sources.h"

#include <algorithm>

#include "base/text.h"
#include "base/workers.h"
#include "cache/cached_store.h"
#include "plan/bucket_lengths.h"
#include "plan/gaps.h"
#include "store/metered_store.h"

namespace headrace {
namespace {

// Shards checked before the first batch. A job of thousands of ranks cannot look at them all.
constexpr size_t kShardsCheckedAtStart = 256;
constexpr unsigned kOpeningThreads = 64;

// In a few large requests, where counting would make thousands of small ones, one after another.
void fetch_indexes(const Dataset& dataset) {
  constexpr uint64_t kPartBytes = 4 * kMiB;
  parallel_for(dataset.manifest().shards.size(), 8, [&](size_t shard) {
    const MegatronIndex& index = dataset.shard(shard).index;
    const Interval bytes = index.scanned_bytes();
    parallel_for(divide_up(bytes.size(), kPartBytes), 4, [&](size_t part) {
      const uint64_t begin = bytes.begin + (part * kPartBytes);
      index.file().fetch({begin, std::min(begin + kPartBytes, bytes.end)});
    });
  });
}

SourceFacts facts_of(const Dataset& dataset) {
  const auto& tokenizer = dataset.manifest().tokenizer;
  const auto& chat = dataset.manifest().chat;
  return {.documents = dataset.documents(),
          .tokens = dataset.tokens(),
          .content = dataset.fingerprint(),
          .tokenizer = tokenizer ? tokenizer->hash : "",
          .place = dataset.place().typed(),
          .chat_template = chat ? chat->template_hash : ""};
}

}  // namespace

Source::Source(Opener opener, std::string name, SourceFacts facts, Opened opened, PlanAids aids,
               bool will_scan_index)
    : opener_(std::move(opener)),
      name_(std::move(name)),
      facts_(std::move(facts)),
      meter_(std::move(opened.meter)),
      aids_(std::move(aids)),
      will_scan_index_(will_scan_index),
      dataset_(std::move(opened.dataset)) {}

std::shared_ptr<const Dataset> Source::dataset() const {
  if (cancelled_) throw Error(Code::kCancelled, "the loader was stopped");
  const std::lock_guard lock(mutex_);
  if (dataset_) return dataset_;
  try {
    auto opened = std::make_shared<const Dataset>(opener_(facts_.place), opener_);
    const SourceFacts now = facts_of(*opened);
    if (now.content != facts_.content || now.tokens != facts_.tokens ||
        now.documents != facts_.documents) {
      throw Error(Code::kState, "{}: has changed its content", facts_.place);
    }
    dataset_ = std::move(opened);
  } catch (const Error& problem) {
    throw Error(problem.code(), "source {} has left the recipe, but the run's past needs it: {}",
                quote(name_), problem.what());
  }
  return dataset_;
}

DocumentStarts Source::of_documents(Interval documents) const {
  const auto opened = dataset();
  if (opened->remote_pair() != nullptr && will_scan_index_) {
    fetch_indexes(*opened);
    will_scan_index_ = false;
  }
  return opened->of_documents(documents);
}

DocumentStarts Source::covering(Interval tokens) const { return dataset()->covering(tokens); }

std::vector<Interval> Source::tokens_of(const Window& window) const {
  std::vector<Interval> stretches = window.stretches();
  if (!window.geometry.is_by_documents()) return stretches;
  for (Interval& stretch : stretches) {
    stretch = {of_documents({stretch.begin, stretch.begin + 1}).starts.front(),
               of_documents({stretch.end - 1, stretch.end}).starts.back()};
  }
  std::erase_if(stretches, [](const Interval& stretch) { return stretch.end <= stretch.begin; });
  return stretches;
}

WindowCost Source::cost_of(const PlannedRow& row) const {
  const Window window = row.window();
  const uint64_t width = width_of(dataset()->manifest().token_type);
  const uint64_t tokens = window.material->most_tokens;
  const uint64_t row_tokens =
      std::min<uint64_t>(divide_up(tokens, window.rows), window.treatment->seq_len);
  const uint64_t documents =
      divide_up(row_tokens, std::max<uint64_t>(facts_.tokens / facts_.documents, 1));
  return {.index_bytes = window.geometry.blocks_in_window() * 2 * kPageBytes,
          .token_bytes = tokens * width,
          .row_bytes = std::min((row_tokens * width) + (documents * kPageBytes), tokens * width)};
}

OpenRecipe::OpenRecipe(Opener opener, Recipe recipe)
    : opener_(std::move(opener)), recipe_(std::move(recipe)) {
  const std::vector<std::pair<std::string, std::string>> paths(recipe_.paths.begin(),
                                                               recipe_.paths.end());
  const bool any_remote =
      std::ranges::any_of(paths, [](auto& path) { return has_scheme(path.second); });
  std::vector<Source::Opened> opened(paths.size());
  parallel_for(paths.size(), any_remote ? kOpeningThreads : 1, [&](size_t i) {
    try {
      const Opener metered = with_meter(opener_, opened[i].meter);
      opened[i].dataset = std::make_shared<const Dataset>(metered(paths[i].second), metered);
      opened[i].dataset->check_shards(kShardsCheckedAtStart / paths.size());
    } catch (const Error& problem) {
      throw Error(problem.code(), "{}: source {}: {}", recipe_.origin, quote(paths[i].first),
                  problem.what())
          .with_hint(problem.hint());
    }
  });
  std::map<std::string, SourceFacts> facts;
  std::optional<uint32_t> pad_id;
  for (size_t i = 0; i < paths.size(); ++i) {
    const Dataset& dataset = *opened[i].dataset;
    const auto& tokenizer = dataset.manifest().tokenizer;
    if (!pad_id && tokenizer) pad_id = tokenizer->pad_id ? tokenizer->pad_id : tokenizer->eos_id;
    if (const Place* remote = dataset.remote_pair(); remote != nullptr && !cache_) {
      cache_ = cache_of(opener_(remote->typed()));
    }
    if (!intents_) intents_ = dataset.place().store->intents(dataset.place().key);
    facts[paths[i].first] = facts_of(dataset);
    opened_[paths[i].first] = opened[i];
  }
  aids_.for_each = [threads = cache_ ? kOpeningThreads : 1](size_t count, const auto& job) {
    parallel_for(count, threads, job);
  };
  run_ = start_run(recipe_, std::move(facts));
  for (auto& [name, share] : run_.edits.front().curriculum.sources)
    count_if_gaps_are_wide(share.filter, *opened_.at(name).dataset, run_.sources.at(name),
                           aids_.for_each);
  run_.pad_id = pad_id.value_or(0);
  if (run_.shuffle.packing == Packing::kBucket && run_.bucket_lengths.empty()) {
    std::vector<std::shared_ptr<const Lengths>> lengths;
    lengths.reserve(opened.size());
    for (const Source::Opened& source : opened) lengths.push_back(source.dataset);
    run_.bucket_lengths = choose_bucket_lengths(run_, lengths, aids_.for_each);
  }
}

std::vector<std::shared_ptr<const Source>> OpenRecipe::sources_of(const Run& run) const {
  const Curriculum& now = run.edits.back().curriculum;
  const bool has_long_documents =
      now.long_documents || std::ranges::any_of(now.phases, [](const Phase& phase) {
        return phase.long_documents.has_value();
      });
  std::vector<std::shared_ptr<const Source>> sources;
  for (const auto& [name, facts] : run.sources) {
    const auto open = opened_.find(name);
    Treatment treatment{.shuffle = run.shuffle};
    if (now.sources.contains(name)) treatment.selection.filter = now.sources.at(name).filter;
    sources.push_back(std::make_shared<const Source>(
        opener_, name, facts, open == opened_.end() ? Source::Opened() : open->second, aids_,
        has_long_documents || treatment.needs_count(facts.documents)));
  }
  return sources;
}

std::unique_ptr<Plan> make_plan(const Run& run,
                                const std::vector<std::shared_ptr<const Source>>& sources) {
  return std::make_unique<Plan>(
      run, std::vector<std::shared_ptr<const Lengths>>(sources.begin(), sources.end()),
      sources.front()->aids());
}

std::optional<PlannedStep> plan_step(Plan& plan, uint64_t step, uint64_t end_step,
                                     const Ranks& ranks) {
  step = plan.run().first_unskipped(step);
  if (step >= end_step || !plan.has_step(step)) return std::nullopt;
  const Shape shape = plan.shape(step);
  const uint64_t each = shape.batch / ranks.world_size;
  const Interval slots{ranks.ranks.begin * each, ranks.ranks.end * each};
  const uint64_t first = plan.groups_holding(step, slots).begin;
  return PlannedStep{
      step,
      shape.seq_len,
      plan.unbalanced_rows(step, slots),
      {stage_of_step(plan.stages(), step).balance, {slots.begin - first, slots.end - first}}};
}

std::optional<uint64_t> steps_of(Plan& plan, const Recipe& recipe) {
  if (recipe.steps && plan.has_step(*recipe.steps - 1)) return recipe.steps;
  return plan.steps();
}

void expect_step(Plan& plan, const Recipe& recipe, uint64_t step, uint64_t asked) {
  if (step < recipe.steps.value_or(kMostRows) && plan.has_step(step)) return;
  const std::optional<uint64_t> steps = steps_of(plan, recipe);
  throw Error(Code::kUsage, "{}: step {} is past the end: {}", recipe.origin, asked,
              steps ? fmt::format("the run has {} steps, counted from 0", *steps)
                    : "a run has at most 2^56 rows");
}

}  // namespace headrace
