#include "loader/sources.h"

#include <algorithm>

#include "base/text.h"
#include "base/workers.h"
#include "cache/cached_store.h"

namespace headrace {
namespace {

// Shards checked before the first batch. A job of thousands of ranks cannot look at them all.
constexpr size_t kShardsCheckedAtStart = 256;
constexpr unsigned kOpeningThreads = 64;

// A URL has no links, so "../x" beside a remote recipe is resolved as text.
std::string place_beside(Place folder, std::string_view path) {
  while (folder.is_remote() && (path.starts_with("./") || path.starts_with("../"))) {
    if (path.starts_with("../")) folder = folder.parent();
    path.remove_prefix(path.find('/') + 1);
  }
  return folder.is_remote() && path == "." ? folder.typed() : (folder / path).typed();
}

Recipe with_absolute_paths(Recipe recipe, const Opener& opener, const Place& folder) {
  for (auto& entry : recipe.paths) {
    std::string& path = entry.second;
    const bool stands_alone = has_scheme(path) || path.starts_with('/') || path.starts_with("~/");
    path = opener(stands_alone ? path : place_beside(folder, path)).typed();
  }
  return recipe;
}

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
  return {.documents = dataset.documents(),
          .tokens = dataset.tokens(),
          .content = dataset.fingerprint(),
          .tokenizer = tokenizer ? tokenizer->hash : "",
          .place = dataset.place().typed()};
}

}  // namespace

Recipe load_recipe(const Opener& opener, const std::string& typed) {
  const Place place = opener(typed);
  return with_absolute_paths(parse_toml_recipe(place.read(kLargestRecipeBytes), place.key), opener,
                             place.parent());
}

Recipe recipe_from_json(const Opener& opener, std::string_view text) {
  return with_absolute_paths(parse_json_recipe(text, "the recipe"), opener, opener("."));
}

Source::Source(Opener opener, std::string name, SourceFacts facts,
               std::shared_ptr<const Dataset> dataset, Packing packing)
    : opener_(std::move(opener)),
      name_(std::move(name)),
      facts_(std::move(facts)),
      will_scan_index_(packing == Packing::kWhole),
      dataset_(std::move(dataset)) {}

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

std::vector<Interval> Source::tokens_of(const Geometry& geometry, uint64_t window) const {
  std::vector<Interval> stretches = geometry.stretches(window);
  if (geometry.packing() != Packing::kWhole) return stretches;
  for (Interval& stretch : stretches) {
    stretch = {of_documents({stretch.begin, stretch.begin + 1}).starts.front(),
               of_documents({stretch.end - 1, stretch.end}).starts.back()};
  }
  std::erase_if(stretches, [](const Interval& stretch) { return stretch.end <= stretch.begin; });
  return stretches;
}

WindowCost Source::cost_of(const PlannedRow& row) const {
  const Geometry& geometry = row.layout->geometry();
  const uint64_t width = width_of(dataset()->manifest().token_type);
  const uint64_t rows = row.layout->rows_of_window_at(row.position);
  const uint64_t tokens = geometry.packing() == Packing::kWhole
                              ? rows * geometry.first_seq_len()
                              : geometry.tokens_in(row.position.window);
  const uint64_t documents =
      divide_up(tokens / rows, std::max<uint64_t>(facts_.tokens / facts_.documents, 1));
  return {
      .index_bytes = geometry.blocks_in_window() * 2 * kPageBytes,
      .token_bytes = tokens * width,
      .row_bytes = std::min((tokens / rows * width) + (documents * kPageBytes), tokens * width)};
}

OpenRecipe::OpenRecipe(Opener opener, Recipe recipe)
    : opener_(std::move(opener)), recipe_(std::move(recipe)) {
  const std::vector<std::pair<std::string, std::string>> paths(recipe_.paths.begin(),
                                                               recipe_.paths.end());
  const bool any_remote =
      std::ranges::any_of(paths, [](auto& path) { return has_scheme(path.second); });
  std::vector<std::shared_ptr<const Dataset>> opened(paths.size());
  parallel_for(paths.size(), any_remote ? kOpeningThreads : 1, [&](size_t i) {
    try {
      opened[i] = std::make_shared<const Dataset>(opener_(paths[i].second), opener_);
      opened[i]->check_shards(kShardsCheckedAtStart / paths.size());
    } catch (const Error& problem) {
      throw Error(problem.code(), "{}: source {}: {}", recipe_.origin, quote(paths[i].first),
                  problem.what())
          .with_hint(problem.hint());
    }
  });
  std::map<std::string, SourceFacts> facts;
  std::optional<uint32_t> pad_id;
  for (size_t i = 0; i < paths.size(); ++i) {
    const auto& tokenizer = opened[i]->manifest().tokenizer;
    if (!pad_id && tokenizer) pad_id = tokenizer->pad_id ? tokenizer->pad_id : tokenizer->eos_id;
    if (const Place* remote = opened[i]->remote_pair()) cache_ = cache_of(*remote);
    facts[paths[i].first] = facts_of(*opened[i]);
    datasets_[paths[i].first] = opened[i];
  }
  run_ = start_run(recipe_, std::move(facts));
  run_.pad_id = pad_id.value_or(0);
}

std::vector<std::shared_ptr<const Source>> OpenRecipe::sources_of(const Run& run) const {
  std::vector<std::shared_ptr<const Source>> sources;
  for (const auto& [name, facts] : run.sources) {
    const auto open = datasets_.find(name);
    sources.push_back(std::make_shared<const Source>(
        opener_, name, facts, open == datasets_.end() ? nullptr : open->second,
        run.shuffle.packing));
  }
  return sources;
}

std::unique_ptr<Plan> make_plan(const Run& run,
                                const std::vector<std::shared_ptr<const Source>>& sources) {
  return std::make_unique<Plan>(
      run, std::vector<std::shared_ptr<const Lengths>>(sources.begin(), sources.end()));
}

std::optional<PlannedStep> plan_step(Plan& plan, uint64_t step, uint64_t end_step,
                                     const Ranks& ranks) {
  if (step >= end_step || !plan.has_step(step)) return std::nullopt;
  const Shape shape = plan.shape(step);
  const uint64_t each = shape.batch / ranks.world_size;
  return PlannedStep{step, shape.seq_len,
                     plan.rows(step, {ranks.ranks.begin * each, ranks.ranks.end * each})};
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
