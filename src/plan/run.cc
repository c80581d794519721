#include "plan/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "media/contract.h"

namespace headrace {
namespace {

using NamedSource = std::pair<const std::string, SourceFacts>;

void expect_one(const Run& run, std::string SourceFacts::* hash, std::string_view what, Code code,
                const std::string& origin) {
  const NamedSource* first = nullptr;
  for (const NamedSource& source : run.sources) {
    if ((source.second.*hash).empty()) continue;
    if (first == nullptr) first = &source;
    if (first->second.*hash == source.second.*hash) continue;
    throw Error(code, "{}: sources {} ({}) and {} ({}) were prepared with different {}s", origin,
                quote(first->first), first->second.place, quote(source.first), source.second.place,
                what)
        .with_hint(fmt::format("`headrace inspect` shows a dataset's {}; `headrace prepare --like` "
                               "makes it again with another",
                               what));
  }
}

void expect_one_contract(const Run& run, Code code, const std::string& origin) {
  expect_one(run, &SourceFacts::tokenizer, "tokenizer", code, origin);
  expect_one(run, &SourceFacts::chat_template, "chat template", code, origin);
}

void expect_listed_documents(const Recipe& recipe, const Run& run) {
  for (const auto& [name, share] : recipe.curriculum.sources) {
    const uint64_t documents = run.sources.at(name).documents;
    for (const auto& list : {share.filter.include, share.filter.exclude}) {
      if (!list || list->size() == 0 || list->runs().back().end <= documents) continue;
      throw Error(Code::kInvalid, "{}: source {} lists document {}; they are numbered from 0 to {}",
                  recipe.origin, quote(name), list->runs().back().end - 1, documents - 1);
    }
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
  } else if (saved.chat_template != now.chat_template) {
    change = "its chat template";
  } else if (saved.measure != now.measure && saved.content == now.content) {
    throw Error(Code::kState,
                "since the state was saved, the media keys that decide the lengths or the buckets "
                "of source {} have changed",
                quote(name))
        .with_hint("put them back, or give it weight 0 and add its dataset under another name");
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

std::string spelling_of(const Buckets& buckets) {
  return buckets.lengths.empty() ? std::to_string(buckets.most)
                                 : fmt::format("[{}]", fmt::join(buckets.lengths, ", "));
}

// A source's rows are sorted into the buckets once, for the whole run.
void expect_same_bucket_rows(const Run& saved, const Curriculum& now) {
  expect_same("seq_len", saved.edits.front().curriculum.seq_len, now.seq_len);
  for (const Edit& edit : saved.edits) {
    for (const auto& [name, share] : now.sources) {
      const auto before = edit.curriculum.sources.find(name);
      if (before == edit.curriculum.sources.end() ||
          selection_of(name, before->second.filter, edit.curriculum.long_documents) ==
              selection_of(name, share.filter, now.long_documents)) {
        continue;
      }
      throw Error(Code::kState,
                  "with buckets, the filters and long_documents of source {} "
                  "cannot change within a run",
                  quote(name))
          .with_hint("give it weight 0, and add its dataset again under another name");
    }
  }
}

// Under `sample` packing, a source that has left the recipe fills the same rows as the others.
void keep_rows_alike(const Run& fresh, Run& run) {
  if (run.shuffle.packing != Packing::kSample) return;
  for (auto& [name, facts] : run.sources) {
    if (!fresh.sources.contains(name) && fresh.sources.begin()->second.is_media())
      facts.contract = media::with_row_of(fresh.sources.begin()->second.contract, facts.contract);
  }
}

// The past is the state's, and the future the recipe's, but for what `skip` was called for.
std::vector<Interval> joined_skips(const State& saved, const Run& fresh) {
  std::vector<Interval> skips = saved.run.called_skips;
  for (const Interval& skip : saved.run.skips) {
    if (skip.begin < saved.step) skips.push_back({skip.begin, std::min(skip.end, saved.step)});
  }
  for (const Interval& skip : fresh.skips) {
    if (skip.end > saved.step) skips.push_back({std::max(skip.begin, saved.step), skip.end});
  }
  return joined(std::move(skips));
}

}  // namespace

uint64_t EpochSize::all_rows() const { return std::reduce(rows.begin(), rows.end()); }

uint64_t Run::first_unskipped(uint64_t step) const {
  const auto skip = std::ranges::upper_bound(skips, step, {}, &Interval::end);
  return skip != skips.end() && skip->contains(step) ? skip->end : step;
}

uint64_t Run::skipped_before(uint64_t step) const {
  uint64_t count = 0;
  for (const Interval& skip : skips) count += std::min(skip.end, step) - std::min(skip.begin, step);
  return count;
}

Run start_run(const Recipe& recipe, std::map<std::string, SourceFacts> sources) {
  Run run{.shuffle = recipe.shuffle,
          .sources = std::move(sources),
          .edits = {{.from_step = 0, .curriculum = recipe.curriculum}},
          .bucket_lengths = recipe.shuffle.buckets.lengths,
          .skips = recipe.skips};
  if (run.shuffle.buckets.is_keyed() && run.shuffle.packing != Packing::kBucket)
    run.bucket_lengths = {recipe.curriculum.seq_len};
  expect_one_contract(run, Code::kInvalid, recipe.origin);
  expect_listed_documents(recipe, run);
  return run;
}

Run resume_run(const State& saved, const Run& fresh) {
  const Shuffle& before = saved.run.shuffle;
  expect_same("seed", before.seed, fresh.shuffle.seed);
  expect_same("packing", name_of(before.packing), name_of(fresh.shuffle.packing));
  expect_same("block_tokens", before.block_tokens, fresh.shuffle.block_tokens);
  expect_same("window_blocks", before.window_blocks, fresh.shuffle.window_blocks);
  expect_same("buckets", spelling_of(before.buckets), spelling_of(fresh.shuffle.buckets));
  expect_same("one_per_row", before.buckets.one_per_row, fresh.shuffle.buckets.one_per_row);
  expect_same("bucket_by", fmt::format("[{}]", fmt::join(before.buckets.keys(), ", ")),
              fmt::format("[{}]", fmt::join(fresh.shuffle.buckets.keys(), ", ")));
  expect_same("the number of keyed buckets", before.buckets.groups, fresh.shuffle.buckets.groups);

  Run run = saved.run;
  run.skips = joined_skips(saved, fresh);
  for (const NamedSource& source : fresh.sources) {
    const auto [known, added] = run.sources.insert(source);
    if (added) {
      refuse_renamed(saved.run, fresh, source);
    } else {
      expect_same_data(source.first, known->second, source.second);
      known->second.place = source.second.place;
      known->second.contract = source.second.contract;
    }
  }
  keep_rows_alike(fresh, run);
  expect_one_contract(run, Code::kState, "the saved run and the recipe");

  const Curriculum& now = fresh.edits.front().curriculum;
  if (run.edits.back().curriculum == now) return run;
  if (saved.step == 0) {
    Run anew = fresh;
    anew.skips = std::move(run.skips);
    anew.called_skips = std::move(run.called_skips);
    return anew;
  }
  if (before.has_buckets()) expect_same_bucket_rows(run, now);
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
