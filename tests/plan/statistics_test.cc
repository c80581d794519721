// How well the plan mixes, packs and shuffles. All is seeded, so the bounds cannot flake.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "plan/rotation.h"
#include "support/plans.h"

namespace headrace {
namespace {

Curriculum random_weights(const FakeCorpus& corpus, uint32_t batch, Dice& dice) {
  Curriculum curriculum{.seq_len = 4096, .global_batch = batch};
  for (const auto& source : corpus.sources) {
    curriculum.sources[source.first].weight =
        std::exp(static_cast<double>(dice.between(0, 700)) / 100);
  }
  return curriculum;
}

FakeCorpus many_sources(uint64_t count) {
  FakeCorpus corpus;
  for (uint64_t i = 0; i < count; ++i) corpus.add(fmt::format("s{:04}", i), {700}, 1'000'000);
  return corpus;
}

TEST(Mixture, StaysWithinEightRowsThroughManyEdits) {
  for (uint64_t seed = 0; seed < seeds(24); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const FakeCorpus corpus = many_sources(dice.pick<uint64_t>({2, 3, 10, 100, 1000}));
    const auto batch = dice.pick<uint32_t>({1, 8, 144, 512, 2584, 16'384});
    const auto longest = dice.pick<uint64_t>({3, 100, 1'000'000});
    State state{.run = corpus.start({.seed = seed}, random_weights(corpus, batch, dice))};
    for (int edit = 0; edit < 40; ++edit) {
      state.step += dice.between(1, longest);
      state.run =
          resume_run(state, corpus.start({.seed = seed}, random_weights(corpus, batch, dice)));
    }
    const auto plan = corpus.plan(state.run);
    std::vector<long double> exact(corpus.sources.size());
    for (size_t e = 0; e + 1 < state.run.edits.size(); ++e) {
      const Edit& edit = state.run.edits[e];
      const uint64_t steps = state.run.edits[e + 1].from_step - edit.from_step;
      long double total = 0;
      for (const auto& source : edit.curriculum.sources) total += source.second.weight;
      uint32_t number = 0;
      for (const auto& source : edit.curriculum.sources) {
        const long double per_step = batch * source.second.weight / total;
        for (const uint64_t passed : {uint64_t{1}, dice.between(1, steps), steps}) {
          const uint64_t drawn = plan->draws_before(number, edit.from_step + passed);
          ASSERT_LT(std::abs(drawn - (exact[number] + (passed * per_step))), 8);
        }
        exact[number++] += steps * per_step;
      }
    }
  }
}

TEST(Mixture, FollowsARampsLine) {
  const FakeCorpus corpus = many_sources(2);
  const Curriculum curriculum{
      .seq_len = 4096,
      .global_batch = 512,
      .sources = {{"s0000", {7}}, {"s0001", {3}}},
      .phases = {{.from_step = 50, .ramp_steps = 1000, .weights = {{"s0000", 2}}}}};
  const auto plan = corpus.plan(corpus.start({}, curriculum));
  double exact = 0;
  for (int step = 0; step < 1200; ++step) {
    ASSERT_NEAR(static_cast<double>(plan->draws_before(0, step)), exact, 8) << step;
    exact += 512 * (0.7 - (0.3 * std::clamp((step - 50 + 0.5) / 1000, 0.0, 1.0)));
  }
}

// With two equal sources, neither a lane nor a slot may stay on one of them.
TEST(Mixture, ResonatesWithNoBatchSize) {
  for (uint32_t batch = 1; batch <= 4096; ++batch) {
    const uint32_t lanes = choose_lanes(batch, 256);
    ASSERT_TRUE(lanes == batch || (lanes > 128 && batch % lanes <= 32)) << batch;
    const Rotation rotation = rotation_ladder(lanes, batch)[6];
    for (const uint64_t every : {lanes, batch}) {
      int streak = 0;
      int lead = 0;
      bool last = false;
      for (uint64_t turn = 0; turn < 1000; ++turn) {
        const bool first = rotation.position(turn * every) < rotation.period / 2;
        streak = std::exchange(last, first) == first ? streak + 1 : 1;
        lead += first ? 1 : -1;
        ASSERT_LE(streak, 4) << batch;
        ASSERT_LE(std::abs(lead), 24) << batch;
      }
    }
  }
}

TEST(BestFit, FillsRowsAndCutsFewOnWebLikeLengths) {
  for (const size_t documents : {3000, 100'000}) {
    FakeCorpus corpus;
    corpus.add("web", web_lengths(documents, 7));
    const FakeLengths& lengths = *corpus.sources["web"];
    PlanReader reader(
        corpus,
        corpus.start({}, {.seq_len = 4096, .global_batch = 1, .sources = {{"web", {1, 1}}}}));
    std::set<uint64_t> cut;
    uint64_t rows = 0;
    for (; reader.plan().has_step(rows); ++rows) {
      const ReadRow row = reader.read(rows).front();
      ASSERT_FALSE(row.pieces.empty());
      for (const Piece& piece : row.pieces) {
        const uint64_t whole =
            lengths.start_of(piece.document + 1) - lengths.start_of(piece.document);
        if (whole <= 4096 && piece.length < whole) cut.insert(piece.document);
      }
    }
    EXPECT_GT(static_cast<double>(lengths.tokens()) / static_cast<double>(rows * 4096), 0.995);
    EXPECT_LT(static_cast<double>(cut.size()) / static_cast<double>(documents), 0.005);
  }
}

TEST(BestFit, LeavesRowsThatWereAlreadyCutAlone) {
  FakeCorpus corpus;
  corpus.add("rows", {4096}, 3000);
  PlanReader reader(
      corpus,
      corpus.start({}, {.seq_len = 4096, .global_batch = 100, .sources = {{"rows", {1, 1}}}}));
  ASSERT_EQ(reader.plan().steps(), 30U);
  for (uint64_t step = 0; step < 30; ++step) {
    for (const ReadRow& row : reader.read(step)) ASSERT_EQ(row.pieces.at(0).length, 4096U);
  }
}

TEST(Shuffle, SpreadsEveryBatchOverASortedCorpus) {
  for (const uint64_t repeats : {1, 30, 30'000}) {
    FakeCorpus corpus;
    corpus.add("sorted", web_lengths(10'000, 4), repeats);
    const uint64_t tokens = corpus.sources["sorted"]->tokens();
    PlanReader reader(
        corpus,
        corpus.start({}, {.seq_len = 4096, .global_batch = 256, .sources = {{"sorted", {}}}}));
    for (uint64_t step = 0; step < 40; ++step) {
      std::set<uint64_t> topics;
      for (const ReadRow& row : reader.read(step)) {
        for (const Piece& piece : row.pieces) topics.insert(piece.position * 100 / tokens);
      }
      ASSERT_GE(topics.size(), 97U) << repeats << " " << step;
    }
  }
}

TEST(Shuffle, GivesDocumentsNewCompanionsEachEpoch) {
  for (const Packing packing : {Packing::kConcat, Packing::kBestFit, Packing::kWhole}) {
    FakeCorpus corpus;
    corpus.add("web", web_lengths(20'000, 5));
    PlanReader reader(
        corpus, corpus.start({.packing = packing},
                             {.seq_len = 4096, .global_batch = 8, .sources = {{"web", {1, 2}}}}));
    std::map<std::set<uint64_t>, int> rows;
    for (uint64_t step = 0; reader.plan().has_step(step); ++step) {
      for (const ReadRow& row : reader.read(step)) {
        std::set<uint64_t> documents;
        for (const Piece& piece : row.pieces) documents.insert(piece.document);
        if (documents.size() > 2) ++rows[documents];
      }
    }
    const auto repeated =
        std::ranges::count_if(rows, [](const auto& row) { return row.second > 1; });
    EXPECT_LT(repeated * 20, std::ssize(rows)) << name_of(packing);
  }
}

TEST(Lanes, KeepHostsOnTheirOwnWindows) {
  FakeCorpus corpus;
  corpus.add("a", web_lengths(1000, 1), 600);
  corpus.add("b", web_lengths(1000, 2), 300);
  for (const uint32_t batch : {64, 512, 2056}) {
    const auto plan = corpus.plan(corpus.start(
        {}, {.seq_len = 4096, .global_batch = batch, .sources = {{"a", {2, 1}}, {"b", {1, 1}}}}));
    std::set<std::pair<uint32_t, uint64_t>> windows;
    std::map<std::tuple<uint64_t, uint32_t, uint64_t>, uint64_t> rows_by_host;
    for (uint64_t step = 0; plan->has_step(step); ++step) {
      uint64_t slot = 0;
      for (const PlannedRow& row : plan->rows(step, {0, batch})) {
        const uint64_t host = slot++ * 8 / batch;
        if (!row.layout) continue;
        windows.emplace(row.source, row.position.window);
        ++rows_by_host[{host, row.source, row.position.window}];
      }
    }
    // A host that takes a few rows from a neighbour's window reads those rows alone.
    double fetched = 0;
    for (const auto& entry : rows_by_host)
      fetched += std::min(1.0, static_cast<double>(entry.second) / 16);
    EXPECT_LT(fetched / static_cast<double>(windows.size()), 1.15) << batch;
  }
}

}  // namespace
}  // namespace headrace
