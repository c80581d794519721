#include "loader/sources.h"

#include <algorithm>

#include "base/text.h"
#include "base/workers.h"
#include "cache/cached_store.h"
#include "loader/media/contract_check.h"
#include "plan/bucket_lengths.h"
#include "plan/gaps.h"
#include "store/metered_store.h"

namespace headrace {
namespace {

// Shards checked before the first batch. A job of thousands of ranks cannot look at them all.
constexpr size_t kShardsCheckedAtStart = 256;
constexpr unsigned kOpeningThreads = 64;
constexpr uint64_t kLongestRangeBytes = 2 * kMiB;
// Larger samples are each worth a request.
constexpr uint64_t kSmallSampleBytes = 128 * kKiB;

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

const Place& place_of(const Source::Opened& opened) {
  return opened.media ? opened.media->dataset().place() : opened.dataset->place();
}

std::shared_ptr<const Lengths> lengths_of(const Source::Opened& opened) {
  return opened.media ? std::shared_ptr<const Lengths>(opened.media) : opened.dataset;
}

const Place* remote_of(const Source::Opened& opened) {
  return opened.media ? opened.media->dataset().remote() : opened.dataset->remote_pair();
}

const std::optional<TokenizerInfo>& tokenizer_of(const Source::Opened& opened) {
  return opened.media ? opened.media->dataset().tokenizer() : opened.dataset->manifest().tokenizer;
}

// Returns its facts.
SourceFacts open_source(const Opener& opener, const Recipe& recipe, const std::string& name,
                        Source::Opened& opened) {
  const Opener metered = with_meter(opener, opened.meter);
  const Place place = metered(recipe.paths.at(name));
  const auto contract = recipe.contracts.find(name);
  if (auto dataset = contract == recipe.contracts.end() ? nullptr : open_media(place, metered)) {
    opened.media = std::make_shared<const MediaSource>(std::move(dataset), name,
                                                       recipe.shuffle.seed, contract->second);
    check_contract(opened.media->dataset(), opened.media->contract());
    return opened.media->facts();
  }
  try {
    opened.dataset = std::make_shared<const Dataset>(place, metered);
  } catch (const Error& problem) {
    if (problem.code() == Code::kIo || problem.code() == Code::kCancelled ||
        !open_media(place, metered))
      throw;
    throw Error(Code::kInvalid, "{}: is a media dataset, and the recipe has no [media]", place.key)
        .with_hint("declare its transforms, as `[media.image]` with `size = 224`");
  }
  if (recipe.shuffle.packing == Packing::kSample) {
    throw Error(Code::kInvalid, "{}: is text, and packing = 'sample' takes only media", place.key)
        .with_hint("give the recipe a seq_len, and packing = 'whole'");
  }
  opened.dataset->check_shards(kShardsCheckedAtStart / recipe.paths.size());
  return facts_of(*opened.dataset);
}

}  // namespace

Source::Opened Source::open(const Opener& opener, const std::string& name, uint64_t seed,
                            const SourceFacts& facts) {
  Opened opened;
  bool is_same = false;
  if (!facts.is_media()) {
    opened.dataset = std::make_shared<const Dataset>(opener(facts.place), opener);
    const SourceFacts now = facts_of(*opened.dataset);
    is_same = now.content == facts.content && now.tokens == facts.tokens &&
              now.documents == facts.documents;
  } else if (auto dataset = open_media(opener(facts.place), opener)) {
    is_same = dataset->fingerprint() == facts.content && dataset->samples() == facts.documents;
    opened.media =
        std::make_shared<const MediaSource>(std::move(dataset), name, seed, facts.contract);
    is_same = is_same && (!opened.media->contract().row_tokens || facts.tokens == facts.documents);
  } else {
    throw Error(Code::kNotFound, "{}: is not a media dataset", printable(facts.place));
  }
  if (!is_same) throw Error(Code::kState, "{}: has changed its content", printable(facts.place));
  return opened;
}

Source::Source(Opener opener, std::string name, const Run& run, Opened opened, PlanAids aids,
               bool will_scan_index)
    : opener_(std::move(opener)),
      name_(std::move(name)),
      seed_(run.shuffle.seed),
      facts_(run.sources.at(name_)),
      meter_(opened.meter),
      aids_(std::move(aids)),
      will_scan_index_(will_scan_index),
      opened_(std::move(opened)) {}

const Source::Opened& Source::opened() const {
  if (cancelled_) throw Error(Code::kCancelled, "the loader was stopped");
  const std::lock_guard lock(mutex_);
  try {
    if (!opened_.dataset && !opened_.media) opened_ = open(opener_, name_, seed_, facts_);
  } catch (const Error& problem) {
    throw Error(problem.code(), "source {} has left the recipe, but the run's past needs it: {}",
                quote(name_), problem.what());
  }
  return opened_;
}

const Place* Source::remote() const { return remote_of(opened()); }

const std::optional<TokenizerInfo>& Source::tokenizer() const { return tokenizer_of(opened()); }

uint64_t Source::stored_bytes() const {
  return is_media() ? media()->dataset().stored_bytes()
                    : facts_.tokens * width_of(dataset()->manifest().token_type);
}

std::vector<Traits> Source::traits_of(std::span<const Piece> pieces) const {
  return is_media() ? media()->traits_of(pieces) : std::vector<Traits>();
}

std::vector<uint32_t> Source::cut(const Piece& piece, uint32_t row) const {
  return is_media() ? media()->cut(piece, row) : std::vector<uint32_t>();
}

std::vector<StoredRange> Source::ranges_of(const Window& window) const {
  std::vector<StoredRange> ranges;
  for (const Interval& samples : window.stretches()) {
    for (const StoredRange& range : media()->dataset().ranges_of(samples)) {
      for (uint64_t at = range.bytes.begin; at < range.bytes.end; at += kLongestRangeBytes)
        ranges.emplace_back(range).bytes = {at, std::min(at + kLongestRangeBytes, range.bytes.end)};
    }
  }
  return ranges;
}

DocumentStarts Source::of_documents(Interval documents) const {
  if (is_media()) return media()->of_documents(documents);
  const auto text = dataset();
  if (text->remote_pair() != nullptr && will_scan_index_) {
    fetch_indexes(*text);
    will_scan_index_ = false;
  }
  return text->of_documents(documents);
}

DocumentStarts Source::covering(Interval tokens) const {
  return is_media() ? media()->covering(tokens) : dataset()->covering(tokens);
}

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
  const uint64_t tokens = window.material->most_tokens;
  if (is_media()) {
    const uint64_t bytes = saturate(Uint128{stored_bytes()} * tokens / facts_.tokens);
    return {.index_bytes = window.geometry.blocks_in_window() * 2 * kPageBytes,
            .token_bytes = bytes,
            .row_bytes = divide_up(bytes, window.rows),
            .may_be_whole = media()->mean_bytes() <= kSmallSampleBytes};
  }
  const uint64_t width = width_of(dataset()->manifest().token_type);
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
  std::vector<SourceFacts> found(paths.size());
  parallel_for(paths.size(), any_remote ? kOpeningThreads : 1, [&](size_t i) {
    try {
      found[i] = open_source(opener_, recipe_, paths[i].first, opened[i]);
    } catch (const Error& problem) {
      throw Error(problem.code(), "{}: source {}: {}", recipe_.origin, quote(paths[i].first),
                  problem.what())
          .with_hint(problem.hint());
    }
  });
  std::map<std::string, SourceFacts> facts;
  std::optional<uint32_t> pad_id;
  for (size_t i = 0; i < paths.size(); ++i) {
    const auto& tokenizer = tokenizer_of(opened[i]);
    if (!pad_id && tokenizer) pad_id = tokenizer->pad_id ? tokenizer->pad_id : tokenizer->eos_id;
    if (const Place* remote = remote_of(opened[i]); remote != nullptr && !cache_) {
      cache_ = cache_of(opener_(remote->typed()));
    }
    const Place& place = place_of(opened[i]);
    if (!intents_) intents_ = place.store->intents(place.key);
    if (opened[i].media) media_.push_back(opened[i].media);
    facts[paths[i].first] = std::move(found[i]);
    opened_[paths[i].first] = opened[i];
  }
  aids_.for_each = [threads = cache_ ? kOpeningThreads : 1](size_t count, const auto& job) {
    parallel_for(count, threads, job);
  };
  run_ = start_run(recipe_, std::move(facts));
  for (auto& [name, share] : run_.edits.front().curriculum.sources) {
    if (const auto& text = opened_.at(name).dataset)
      count_if_gaps_are_wide(share.filter, *text, run_.sources.at(name), aids_.for_each);
  }
  run_.pad_id = pad_id.value_or(0);
  if (run_.shuffle.packing == Packing::kBucket && run_.bucket_lengths.empty()) {
    std::vector<std::shared_ptr<const Lengths>> lengths;
    lengths.reserve(opened.size());
    std::ranges::transform(opened, std::back_inserter(lengths), lengths_of);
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
        opener_, name, run, open == opened_.end() ? Source::Opened() : open->second, aids_,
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
