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
  enum Kind : std::uint8_t { kPlain, kSelecting, kBuckets };

  explicit RandomRun(uint64_t seed, Kind kind = kPlain)
      : dice_(seed), kind_(kind), changes_seq_len_(kind != kBuckets && dice_.one_in(2)) {
    for (uint64_t i = dice_.between(1, 6); i > 0; --i) {
      std::vector<uint32_t> lengths(dice_.pick<size_t>({1, 3, 40, 400, 1500}));
      // Weighting that changes a dozen times in one epoch ties all its tiny windows together.
      if (kind == kSelecting && lengths.size() > 40) lengths.resize(lengths.size() / 16);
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
    if (kind == kBuckets) {
      shuffle.packing = Packing::kBucket;
      shuffle.buckets = {.most = dice_.pick({1U, 3U, 8U}), .one_per_row = dice_.one_in(2)};
      if (curriculum.seq_len >= 16 && dice_.one_in(2)) shuffle.buckets.lengths = {1, 5, 13};
    }
    edit(0);
  }

  static Kind any_kind(uint64_t seed) { return static_cast<Kind>(seed % 3); }

  void edit(uint64_t step) {
    if (dice_.one_in(3)) curriculum.global_batch = batch();
    if (dice_.one_in(3)) curriculum.lanes = dice_.pick<uint32_t>({1, 3, 8, 256});
    if (changes_seq_len_ && dice_.one_in(3)) curriculum.seq_len = seq_len();
    if (kind_ != kBuckets && dice_.one_in(4)) curriculum.balance = dice_.pick({1U, 4U, 6U, 64U});
    if (kind_ == kSelecting && dice_.one_in(3)) curriculum.long_documents = long_documents();
    curriculum.sources.clear();
    const bool finite = dice_.one_in(3);
    for (const auto& source : corpus.sources) {
      if (!curriculum.sources.empty() && dice_.one_in(5)) continue;
      const bool limited = finite || dice_.one_in(4);
      curriculum.sources[source.first] = {weight(), limited ? dice_.between(1, 4) : 0};
      if (kind_ == kSelecting && dice_.one_in(3)) filters_[source.first] = filter(*source.second);
      curriculum.sources[source.first].filter = filters_[source.first];
    }
    curriculum.sources.begin()->second.weight += 0.5;
    plan_phases(step);
  }

  void plan_phases(uint64_t step) {
    curriculum.phases.clear();
    while (dice_.one_in(2)) {
      Phase phase{.from_step = step + dice_.between(1, 20),
                  .ramp_steps = dice_.pick<uint64_t>({0, 0, 3, 20})};
      for (const auto& source : curriculum.sources) phase.weights[source.first] = weight();
      phase.weights.rbegin()->second += 0.5;
      if (dice_.one_in(3)) phase.global_batch = batch();
      if (changes_seq_len_ && dice_.one_in(3)) phase.seq_len = seq_len();
      if (kind_ == kSelecting && dice_.one_in(3)) phase.long_documents = long_documents();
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
  LongDocuments long_documents() {
    return {dice_.pick<uint64_t>({2, 5, 20}), dice_.pick({1.0, 1.5, 2.0, 5.0})};
  }

  // It always keeps the first document.
  Filter filter(const FakeLengths& lengths) {
    Filter filter;
    if (dice_.one_in(3)) filter.min_length = dice_.between(0, lengths.length_of(0));
    if (dice_.one_in(3)) filter.max_length = lengths.length_of(0) + dice_.between(0, 20);
    if (lengths.documents() > 1 && dice_.one_in(2)) {
      const uint64_t first = dice_.between(1, lengths.documents() - 1);
      filter.exclude.emplace(
          std::vector<Interval>{{first, dice_.one_in(2) ? first + 1 : lengths.documents()}});
    }
    if (dice_.one_in(5))
      filter.include.emplace(std::vector<Interval>{{0, dice_.between(1, lengths.documents())}});
    return filter;
  }

  Dice dice_;
  Kind kind_;
  std::map<std::string, Filter> filters_;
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

// How many times each epoch of each source has each of its tokens.
using Times = std::map<std::pair<std::string, uint64_t>, std::vector<uint32_t>>;

void count_times(const FakeCorpus& corpus, const std::vector<ReadRow>& batch, uint32_t seq_len,
                 Times& times) {
  for (const ReadRow& row : batch) {
    if (row.source.empty()) continue;
    std::vector<uint32_t>& own = times[{row.source, row.epoch}];
    own.resize(corpus.sources.at(row.source)->tokens());
    uint64_t filled = 0;
    for (const Piece& piece : row.pieces) {
      for (uint64_t i = 0; i < piece.length; ++i) ++own.at(piece.position + i);
      filled += piece.length;
    }
    ASSERT_LE(filled, seq_len);
  }
}

// Under all the selections of a run, the fewest and the most times that an epoch has a document.
Interval times_allowed(const Plan& plan, uint32_t source, uint64_t document, uint64_t length) {
  Interval allowed{1, 2};
  for (const Stage& stage : plan.stages()) {
    const Selection& selection = (*stage.selections)[source];
    if (!selection.filter.keeps(document, length)) allowed.begin = 0;
    if (length >= selection.long_from) allowed.end = kNever;
  }
  return allowed;
}

TEST(PlanProperties, ChangingSelectionsLoseAndRepeatNothingElse) {
  for (uint64_t seed = 5000; seed < 5000 + seeds(150); ++seed) {
    SCOPED_TRACE(seed);
    RandomRun random(seed, RandomRun::kSelecting);
    random.train();
    const auto plan = random.corpus.plan(random.run);
    const auto number_of = [&](const std::string& name) {
      return static_cast<uint32_t>(
          std::distance(random.run.sources.begin(), random.run.sources.find(name)));
    };
    Times times;
    for (uint64_t step = 0; step < random.batches.size(); ++step) {
      count_times(random.corpus, random.batches[step], plan->shape(step).seq_len, times);
      const std::vector<Selection>& selections = *stage_of_step(plan->stages(), step).selections;
      for (const ReadRow& row : random.batches[step]) {
        for (const Piece& piece : row.pieces) {
          const uint64_t length = random.corpus.sources[row.source]->length_of(piece.document);
          ASSERT_TRUE(selections[number_of(row.source)].filter.keeps(piece.document, length));
        }
      }
    }
    for (const auto& [key, own] : times) {
      const FakeLengths& lengths = *random.corpus.sources[key.first];
      const bool is_over = times.contains({key.first, key.second + 1});
      for (uint64_t document = 0; document < lengths.documents(); ++document) {
        Interval allowed =
            times_allowed(*plan, number_of(key.first), document, lengths.length_of(document));
        if (!is_over) allowed.begin = 0;
        for (uint64_t i = lengths.start_of(document); i < lengths.start_of(document + 1); ++i) {
          ASSERT_TRUE(allowed.contains(own[i]))
              << key.first << ":" << document << " came " << own[i] << " times";
        }
      }
    }
  }
}

TEST(PlanProperties, EditedBucketRunsEndWithEveryEpochWhole) {
  for (uint64_t seed = 6000; seed < 6000 + seeds(100); ++seed) {
    SCOPED_TRACE(seed);
    RandomRun random(seed, RandomRun::kBuckets);
    random.train();
    const auto before = random.corpus.plan(random.run);
    random.curriculum.phases.clear();
    random.curriculum.global_batch = 101;
    uint32_t number = 0;
    for (const auto& source : random.run.sources) {
      uint64_t epochs = 0;
      for (const std::vector<ReadRow>& batch : random.batches) {
        for (const ReadRow& row : batch)
          epochs = row.source == source.first ? std::max(epochs, row.epoch) : epochs;
      }
      ASSERT_LE(before->epochs_before(number++, random.batches.size()),
                static_cast<double>(epochs + 1));
      random.curriculum.sources[source.first] = {1, epochs + 1};
    }
    if (random.batches.empty()) continue;
    const State saved = decode_state(
        encode_state(before->run_with_counts(random.batches.size()), random.batches.size()), "");
    PlanReader reader(random.corpus,
                      resume_run(saved, random.corpus.start(random.shuffle, random.curriculum)));
    Times times;
    uint64_t step = 0;
    for (; reader.plan().has_step(step); ++step) {
      const std::vector<ReadRow> batch = reader.read(step);
      ASSERT_TRUE(step >= random.batches.size() || batch == random.batches[step]);
      const Shape shape = reader.plan().shape(step);
      const Shape budget = stage_of_step(reader.plan().stages(), step).shape;
      ASSERT_EQ(shape.batch % budget.batch, 0U);
      ASSERT_LE(shape.batch * shape.seq_len, budget.batch * budget.seq_len);
      ASSERT_EQ(std::ranges::count(random.run.bucket_lengths, shape.seq_len), 1);
      ASSERT_FALSE(batch.front().pieces.empty());
      count_times(random.corpus, batch, shape.seq_len, times);
    }
    ASSERT_EQ(reader.plan().steps(), step);
    for (const auto& [name, share] : random.curriculum.sources) {
      for (uint64_t epoch = 0; epoch < share.max_epochs; ++epoch) {
        ASSERT_EQ((times[{name, epoch}]),
                  std::vector<uint32_t>(random.corpus.sources[name]->tokens(), 1));
      }
      ASSERT_FALSE(times.contains({name, share.max_epochs}));
    }
  }
}

TEST(PlanProperties, AnyRankAtAnyStepSeesTheSameRowsAfterAllEdits) {
  for (uint64_t seed = 1000; seed < 1000 + seeds(150); ++seed) {
    SCOPED_TRACE(seed);
    RandomRun random(seed, RandomRun::any_kind(seed));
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
  for (uint64_t seed = 3000; seed < 3000 + seeds(120); ++seed) {
    SCOPED_TRACE(seed);
    RandomRun random(seed, RandomRun::any_kind(seed));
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
