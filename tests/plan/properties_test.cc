// Random runs, edited at random, against the promises of docs/order.md.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "support/plans.h"

namespace headrace {
namespace {

using Batches = std::vector<std::vector<ReadRow>>;

class RandomRun {
 public:
  explicit RandomRun(uint64_t seed) : dice_(seed), changes_seq_len_(dice_.one_in(2)) {
    for (uint64_t i = dice_.between(1, 6); i > 0; --i) {
      std::vector<uint32_t> lengths(dice_.pick<size_t>({1, 3, 40, 400, 1500}));
      const auto longest = dice_.pick<uint64_t>({1, 6, 30, 150});
      for (uint32_t& length : lengths) length = static_cast<uint32_t>(dice_.between(0, longest));
      lengths.front() += 1;
      corpus.add("s" + std::to_string(i), lengths);
    }
    shuffle = {.seed = seed,
               .packing = dice_.pick({Packing::kConcat, Packing::kBestFit, Packing::kWhole}),
               .block_tokens = dice_.pick<uint64_t>({0, 16, 100, 300}),
               .window_blocks = dice_.pick<uint64_t>({1, 2, 5})};
    curriculum = {.seq_len = seq_len(), .global_batch = batch()};
    edit(0);
  }

  void edit(uint64_t step) {
    if (dice_.one_in(3)) curriculum.global_batch = batch();
    if (dice_.one_in(3)) curriculum.lanes = dice_.pick<uint32_t>({1, 3, 8, 256});
    if (changes_seq_len_ && dice_.one_in(3)) curriculum.seq_len = seq_len();
    curriculum.sources.clear();
    const bool finite = dice_.one_in(3);
    for (const auto& source : corpus.sources) {
      if (!curriculum.sources.empty() && dice_.one_in(5)) continue;
      const bool limited = finite || dice_.one_in(4);
      curriculum.sources[source.first] = {weight(), limited ? dice_.between(1, 4) : 0};
    }
    curriculum.sources.begin()->second.weight += 0.5;
    curriculum.phases.clear();
    while (dice_.one_in(2)) {
      Phase phase{.from_step = step + dice_.between(1, 20),
                  .ramp_steps = dice_.pick<uint64_t>({0, 0, 3, 20})};
      for (const auto& source : curriculum.sources) phase.weights[source.first] = weight();
      phase.weights.rbegin()->second += 0.5;
      if (dice_.one_in(3)) phase.global_batch = batch();
      if (changes_seq_len_ && dice_.one_in(3)) phase.seq_len = seq_len();
      step = phase.from_step + phase.ramp_steps;
      curriculum.phases.push_back(phase);
    }
  }

  // Trains, saves, edits and resumes several times, each time with a new plan.
  void train() {
    run = corpus.start(shuffle, curriculum);
    for (uint64_t edits = dice_.between(0, 12);; --edits) {
      PlanReader reader(corpus, run);
      for (uint64_t n = dice_.between(0, 40); n > 0 && reader.plan().has_step(batches.size());
           --n) {
        batches.push_back(reader.read(batches.size()));
      }
      if (edits == 0) return;
      const State saved = decode_state(encode_state(run, batches.size()), "state");
      edit(saved.step);
      run = resume_run(saved, corpus.start(shuffle, curriculum));
    }
  }

  FakeCorpus corpus;
  Shuffle shuffle;
  Curriculum curriculum;
  Run run;
  Batches batches;

 private:
  uint32_t seq_len() { return dice_.pick<uint32_t>({1, 8, 16, 33, 128}); }
  uint32_t batch() { return dice_.pick<uint32_t>({1, 2, 6, 13, 32, 101, 300}); }
  double weight() { return dice_.pick({0.0, 0.001, 0.3, 1.0, 1.0, 7.0}); }

  Dice dice_;
  bool changes_seq_len_;
};

// Checks that an epoch never repeats a token, and has read them all before the next one starts.
class Ledger {
 public:
  explicit Ledger(const FakeCorpus& corpus) : corpus_(corpus) {}

  void record(std::vector<ReadRow> batch, uint32_t seq_len) {
    std::ranges::sort(batch, {}, &ReadRow::epoch);
    for (const ReadRow& row : batch) {
      if (row.source.empty()) continue;
      const FakeLengths& lengths = *corpus_.sources.at(row.source);
      Account& account = accounts_[row.source];
      if (row.epoch != account.epoch) {
        ASSERT_EQ(row.epoch, account.epoch + 1);
        ASSERT_EQ(account.count, lengths.tokens());
        account = {.epoch = row.epoch};
      }
      account.seen.resize(lengths.tokens());
      uint64_t filled = 0;
      for (const Piece& piece : row.pieces) {
        ASSERT_GT(piece.length, 0U);
        ASSERT_EQ(piece.position, lengths.start_of(piece.document) + piece.offset);
        ASSERT_LE(piece.position + piece.length, lengths.start_of(piece.document + 1));
        for (uint64_t i = piece.position; i < piece.position + piece.length; ++i) {
          ASSERT_FALSE(account.seen[i]) << row.source << " repeats token " << i;
          account.seen[i] = true;
        }
        filled += piece.length;
      }
      ASSERT_LE(filled, seq_len);
      account.count += filled;
    }
  }

  uint64_t tokens_read(const std::string& source) {
    return (accounts_[source].epoch * corpus_.sources.at(source)->tokens()) +
           accounts_[source].count;
  }

 private:
  struct Account {
    uint64_t epoch = 0;
    std::vector<bool> seen;
    uint64_t count = 0;
  };

  const FakeCorpus& corpus_;
  std::map<std::string, Account> accounts_;
};

TEST(PlanProperties, EditsRepeatAndSkipNothing) {
  for (uint64_t seed = 0; seed < seeds(150); ++seed) {
    SCOPED_TRACE(seed);
    RandomRun random(seed);
    random.train();
    const auto plan = random.corpus.plan(random.run);
    Ledger ledger(random.corpus);
    for (uint64_t step = 0; step < random.batches.size(); ++step) {
      ASSERT_NO_FATAL_FAILURE(ledger.record(random.batches[step], plan->shape(step).seq_len));
    }
  }
}

TEST(PlanProperties, AnyRankAtAnyStepSeesTheSameRowsAfterAllEdits) {
  for (uint64_t seed = 1000; seed < 1000 + seeds(100); ++seed) {
    SCOPED_TRACE(seed);
    RandomRun random(seed);
    random.train();
    Dice dice(seed);
    PlanReader wanderer(random.corpus, random.run);
    for (int i = 0; i < 30 && !random.batches.empty(); ++i) {
      const uint64_t step = dice.between(0, random.batches.size() - 1);
      const std::vector<ReadRow>& batch = random.batches[step];
      const uint64_t first = dice.between(0, batch.size() - 1);
      const Interval slots{first, dice.between(first + 1, batch.size())};
      const std::vector<ReadRow> expected(&batch[slots.begin], &batch[slots.end - 1] + 1);
      ASSERT_EQ(wanderer.read(step, slots), expected) << step;
      if (i < 3) {
        ASSERT_EQ(PlanReader(random.corpus, random.run).read(step, slots), expected) << step;
      }
    }
  }
}

TEST(PlanProperties, AFiniteRunReadsEachSourceExactlyItsEpochs) {
  for (uint64_t seed = 2000; seed < 2000 + seeds(100); ++seed) {
    SCOPED_TRACE(seed);
    RandomRun random(seed);
    random.curriculum.phases.push_back({.from_step = 200});
    for (auto& [name, share] : random.curriculum.sources) {
      share.max_epochs = 1 + (share.max_epochs % 2);
      random.curriculum.phases.back().weights[name] = 1;
    }
    PlanReader reader(random.corpus, random.corpus.start(random.shuffle, random.curriculum));
    Ledger ledger(random.corpus);
    uint64_t step = 0;
    for (; reader.plan().has_step(step); ++step) {
      const std::vector<ReadRow> batch = reader.read(step);
      ASSERT_NO_FATAL_FAILURE(ledger.record(batch, reader.plan().shape(step).seq_len));
      const auto empty = std::ranges::count(batch, "", &ReadRow::source);
      ASSERT_LT(empty, reader.plan().has_step(step + 1) ? 1 : std::ssize(batch));
    }
    EXPECT_EQ(reader.plan().steps(), step);
    for (const auto& [name, share] : random.curriculum.sources) {
      EXPECT_EQ(ledger.tokens_read(name), share.max_epochs * random.corpus.sources[name]->tokens());
    }
  }
}

TEST(PlanProperties, ADocumentsSlotsAreWhereItIsRead) {
  for (uint64_t seed = 3000; seed < 3000 + seeds(60); ++seed) {
    SCOPED_TRACE(seed);
    RandomRun random(seed);
    random.train();
    const auto plan = random.corpus.plan(random.run);
    uint32_t source = 0;
    for (const auto& [name, facts] : random.run.sources) {
      const uint64_t document = Dice(seed).between(0, facts.documents - 1);
      std::vector<Slot> expected;
      for (uint64_t step = 0; step < random.batches.size(); ++step) {
        for (uint32_t slot = 0; slot < random.batches[step].size(); ++slot) {
          const ReadRow& row = random.batches[step][slot];
          if (row.source == name && row.epoch < 5 &&
              std::ranges::count(row.pieces, document, &Piece::document) > 0) {
            expected.push_back({step, slot});
          }
        }
      }
      ASSERT_EQ(plan->slots_with(source++, document, 5, random.batches.size()), expected);
    }
  }
}

TEST(PlanProperties, ALongerRunHasTheSameBatches) {
  for (uint64_t seed = 4000; seed < 4000 + seeds(60); ++seed) {
    SCOPED_TRACE(seed);
    RandomRun random(seed);
    for (auto& source : random.curriculum.sources) source.second.max_epochs = 0;
    const auto endless = random.corpus.start(random.shuffle, random.curriculum);
    for (auto& source : random.curriculum.sources) source.second.max_epochs = 2;
    const auto finite = random.corpus.start(random.shuffle, random.curriculum);
    PlanReader longer(random.corpus, endless);
    PlanReader shorter(random.corpus, finite);
    // They can differ only once a source has retired, which takes a second epoch.
    uint64_t step = 0;
    for (; step < 50; ++step) {
      const std::vector<ReadRow> batch = longer.read(step);
      if (std::ranges::any_of(batch, [](const ReadRow& row) { return row.epoch > 0; })) break;
      ASSERT_EQ(shorter.read(step), batch);
    }
    PlanReader extended(random.corpus, resume_run({finite, step}, endless));
    for (const uint64_t end = step + 20; step < end; ++step) {
      ASSERT_EQ(extended.read(step), longer.read(step));
    }
  }
}

TEST(PlanProperties, WholePackingCutsNoDocumentThatFits) {
  FakeCorpus corpus;
  corpus.add("web", web_lengths(20'000, 1));
  const Curriculum curriculum{.seq_len = 1024, .global_batch = 64, .sources = {{"web", {1, 2}}}};
  PlanReader reader(corpus, corpus.start({.packing = Packing::kWhole}, curriculum));
  const FakeLengths& lengths = *corpus.sources["web"];
  for (uint64_t step = 0; reader.plan().has_step(step); ++step) {
    for (const ReadRow& row : reader.read(step)) {
      for (const Piece& piece : row.pieces) {
        const uint64_t whole =
            lengths.start_of(piece.document + 1) - lengths.start_of(piece.document);
        ASSERT_TRUE(piece.length == whole || whole > 1024);
      }
    }
  }
}

TEST(PlanProperties, TheLargestBatchesCoverEpochsOfTinyAndLargeSources) {
  FakeCorpus corpus;
  corpus.add("tiny", {5, 9});
  corpus.add("large", {3, 17, 8, 40, 1}, 20'000);
  for (const uint32_t batch : {16'384, 16'381, 10'000}) {
    Curriculum curriculum{
        .seq_len = 16, .global_batch = batch, .sources = {{"tiny", {1}}, {"large", {9}}}};
    curriculum.phases = {{.from_step = 3, .ramp_steps = 4, .weights = {{"tiny", 0.1}}}};
    PlanReader reader(corpus, corpus.start({.block_tokens = 512}, curriculum));
    Ledger ledger(corpus);
    for (uint64_t step = 0; step < 20; ++step) {
      ASSERT_NO_FATAL_FAILURE(ledger.record(reader.read(step), 16));
    }
    EXPECT_GT(ledger.tokens_read("large"), 2 * corpus.sources["large"]->tokens());
  }
}

TEST(PlanProperties, AHugeSourceRepeatsNothingAroundAFarEdit) {
  FakeCorpus corpus;
  corpus.add("huge", web_lengths(1000, 2), 20'000'000);
  corpus.add("small", web_lengths(5000, 3));
  Curriculum curriculum{
      .seq_len = 4096, .global_batch = 16, .sources = {{"huge", {9}}, {"small", {1}}}};
  const auto first = corpus.start({.seed = 5}, curriculum);
  curriculum.sources["small"].weight = 3;
  curriculum.global_batch = 24;
  constexpr uint64_t kEdit = 200'000'000;
  PlanReader reader(corpus, resume_run({first, kEdit}, corpus.start({.seed = 5}, curriculum)));
  std::set<uint64_t> positions;
  for (uint64_t step = kEdit - 100; step < kEdit + 100; ++step) {
    for (const ReadRow& row : reader.read(step)) {
      if (row.source != "huge") continue;
      ASSERT_EQ(row.epoch, 0U);
      for (const Piece& piece : row.pieces) ASSERT_TRUE(positions.insert(piece.position).second);
    }
  }
  EXPECT_GT(positions.size(), 10'000U);
  EXPECT_GT(reader.read(uint64_t{1} << 50U).front().epoch, 1000U);
}

}  // namespace
}  // namespace headrace
