#include "loader/sources.h"

#include <algorithm>

#include "base/text.h"

namespace headrace {
namespace {

// Shards checked before the first batch. A job of thousands of ranks cannot look at them all.
constexpr size_t kShardsCheckedAtStart = 256;

Recipe with_absolute_paths(Recipe recipe, const Opener& opener, const Place& folder) {
  for (auto& entry : recipe.paths) {
    std::string& path = entry.second;
    const bool stands_alone = has_scheme(path) || path.starts_with("~/");
    path = opener(stands_alone ? path : (folder / path).key).key;
  }
  return recipe;
}

SourceFacts facts_of(const Dataset& dataset) {
  const auto& tokenizer = dataset.manifest().tokenizer;
  return {.documents = dataset.documents(),
          .tokens = dataset.tokens(),
          .content = dataset.fingerprint(),
          .tokenizer = tokenizer ? tokenizer->hash : "",
          .place = dataset.place().key};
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
               std::shared_ptr<const Dataset> dataset)
    : opener_(std::move(opener)),
      name_(std::move(name)),
      facts_(std::move(facts)),
      dataset_(std::move(dataset)) {}

std::shared_ptr<const Dataset> Source::dataset() const {
  if (cancelled_) throw Error(Code::kCancelled, "the loader was stopped");
  const std::lock_guard lock(mutex_);
  if (dataset_) return dataset_;
  try {
    auto opened = std::make_shared<const Dataset>(opener_(facts_.place));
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
  return dataset()->of_documents(documents);
}

DocumentStarts Source::covering(Interval tokens) const { return dataset()->covering(tokens); }

OpenRecipe::OpenRecipe(Opener opener, Recipe recipe)
    : opener_(std::move(opener)), recipe_(std::move(recipe)) {
  std::map<std::string, SourceFacts> facts;
  std::optional<uint32_t> pad_id;
  for (const auto& [name, path] : recipe_.paths) {
    try {
      const auto dataset = std::make_shared<const Dataset>(opener_(path));
      const Manifest& manifest = dataset->manifest();
      const size_t checked =
          std::min(manifest.shards.size(), kShardsCheckedAtStart / recipe_.paths.size());
      for (size_t shard = 0; shard < checked; ++shard) dataset->shard(shard);
      if (!pad_id && manifest.tokenizer) {
        pad_id =
            manifest.tokenizer->pad_id ? manifest.tokenizer->pad_id : manifest.tokenizer->eos_id;
      }
      facts[name] = facts_of(*dataset);
      datasets_[name] = dataset;
    } catch (const Error& problem) {
      throw Error(problem.code(), "{}: source {}: {}", recipe_.origin, quote(name), problem.what())
          .with_hint(problem.hint());
    }
  }
  run_ = start_run(recipe_, std::move(facts));
  run_.pad_id = pad_id.value_or(0);
}

std::vector<std::shared_ptr<const Source>> OpenRecipe::sources_of(const Run& run) const {
  std::vector<std::shared_ptr<const Source>> sources;
  for (const auto& [name, facts] : run.sources) {
    const auto open = datasets_.find(name);
    sources.push_back(std::make_shared<const Source>(
        opener_, name, facts, open == datasets_.end() ? nullptr : open->second));
  }
  return sources;
}

std::unique_ptr<Plan> make_plan(const Run& run,
                                const std::vector<std::shared_ptr<const Source>>& sources) {
  return std::make_unique<Plan>(
      run, std::vector<std::shared_ptr<const Lengths>>(sources.begin(), sources.end()));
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
