#include "plan/run.h"

#include <algorithm>

#include "base/text.h"

namespace headrace {
namespace {

using NamedSource = std::pair<const std::string, SourceFacts>;

void expect_one_tokenizer(const Run& run, Code code, const std::string& origin) {
  const NamedSource* first = nullptr;
  for (const NamedSource& source : run.sources) {
    if (source.second.tokenizer.empty()) continue;
    if (first == nullptr) first = &source;
    if (first->second.tokenizer == source.second.tokenizer) continue;
    throw Error(code, "{}: sources {} ({}) and {} ({}) were prepared with different tokenizers",
                origin, quote(first->first), first->second.place, quote(source.first),
                source.second.place)
        .with_hint("`headrace inspect` shows a dataset's tokenizer; prepare both with the same");
  }
}

template <typename T>
void expect_same(std::string_view key, const T& saved, const T& now) {
  if (saved == now) return;
  throw Error(Code::kState, "the state was saved with {} = {}, and the recipe has {}", key, saved,
              now)
      .with_hint(fmt::format("{} cannot change within a run; put it back, or start anew", key));
}

void expect_same_data(const std::string& name, const SourceFacts& saved, const SourceFacts& now) {
  std::string change;
  if (!saved.tokenizer.empty() && !now.tokenizer.empty() && saved.tokenizer != now.tokenizer) {
    change = "its tokenizer";
  } else if (saved.documents != now.documents || saved.tokens != now.tokens) {
    change = fmt::format("its content: {} documents and {} tokens then, {} and {} now",
                         format_count(saved.documents), format_count(saved.tokens),
                         format_count(now.documents), format_count(now.tokens));
  } else if (saved.content != now.content) {
    change = "its content";
  } else {
    return;
  }
  throw Error(Code::kState, "since the state was saved, source {} ({}) has changed {}", quote(name),
              now.place, change)
      .with_hint("put the dataset back, or add the new one under another name");
}

// Under a new name the same data would be read again from its start.
void refuse_renamed(const Run& saved, const Run& fresh, const NamedSource& added) {
  for (const auto& [name, facts] : saved.sources) {
    if (facts.content != added.second.content || fresh.sources.contains(name)) continue;
    throw Error(Code::kState, "source {} is the dataset that the saved run read as {}",
                quote(added.first), quote(name))
        .with_hint("keep its name, so that it goes on where it stopped");
  }
}

}  // namespace

Run start_run(const Recipe& recipe, std::map<std::string, SourceFacts> sources) {
  Run run{.shuffle = recipe.shuffle,
          .sources = std::move(sources),
          .edits = {{.from_step = 0, .curriculum = recipe.curriculum}}};
  expect_one_tokenizer(run, Code::kInvalid, recipe.origin);
  return run;
}

Run resume_run(const State& saved, const Run& fresh) {
  const Shuffle& before = saved.run.shuffle;
  expect_same("seed", before.seed, fresh.shuffle.seed);
  expect_same("packing", name_of(before.packing), name_of(fresh.shuffle.packing));
  expect_same("block_tokens", before.block_tokens, fresh.shuffle.block_tokens);
  expect_same("window_blocks", before.window_blocks, fresh.shuffle.window_blocks);

  Run run = saved.run;
  for (const NamedSource& source : fresh.sources) {
    const auto [known, added] = run.sources.insert(source);
    if (added) {
      refuse_renamed(saved.run, fresh, source);
    } else {
      expect_same_data(source.first, known->second, source.second);
      known->second.place = source.second.place;
    }
  }
  expect_one_tokenizer(run, Code::kState, "the saved run and the recipe");

  const Curriculum& now = fresh.edits.front().curriculum;
  if (run.edits.back().curriculum == now) return run;
  if (saved.step == 0) return fresh;
  std::erase_if(run.edits, [&](const Edit& edit) { return edit.from_step >= saved.step; });
  if (run.edits.back().curriculum != now) {
    run.edits.push_back({.from_step = saved.step, .curriculum = now});
  }
  std::erase_if(run.sources, [&](const NamedSource& source) {
    return std::ranges::none_of(run.edits, [&](const Edit& edit) {
      return edit.curriculum.sources.contains(source.first);
    });
  });
  return run;
}

}  // namespace headrace
