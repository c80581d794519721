// Buckets, balance, long documents and long rows, on lengths like real ones.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "plan/balance.h"
#include "support/files.h"
#include "support/plans.h"

namespace headrace {
namespace {

uint64_t tokens_of(const ReadRow& row) {
  uint64_t tokens = 0;
  for (const Piece& piece : row.pieces) tokens += piece.length;
  return tokens;
}

double ratio(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

std::vector<uint32_t> scaled(std::vector<uint32_t> lengths, uint32_t times, uint32_t over) {
  for (uint32_t& length : lengths) length = 1 + (length * times / over);
  return lengths;
}

TEST(Buckets, AreFullAndKeepTheMixtureOfUnlikeSources) {
  FakeCorpus corpus;
  corpus.add("short", scaled(web_lengths(30'000, 1), 1, 8));
  corpus.add("web", web_lengths(30'000, 2));
  const Curriculum curriculum{
      .seq_len = 4096, .global_batch = 8, .sources = {{"short", {1}}, {"web", {3}}}};
  PlanReader reader(corpus, corpus.start({.packing = Packing::kBucket}, curriculum));
  std::map<std::string, uint64_t> tokens;
  std::set<uint32_t> seq_lens;
  uint64_t capacity = 0;
  for (uint64_t step = 0; step < 3000; ++step) {
    const Shape shape = reader.plan().shape(step);
    seq_lens.insert(shape.seq_len);
    capacity += uint64_t{shape.batch} * shape.seq_len;
    for (const ReadRow& row : reader.read(step)) {
      ASSERT_LE(row.pieces.size(), 2U);
      tokens[row.source] += tokens_of(row);
    }
    const auto due = static_cast<double>(tokens["short"] + tokens["web"]) / 4;
    ASSERT_NEAR(static_cast<double>(tokens["short"]), due, (4 * 8 * 4096) + (due / 200)) << step;
  }
  EXPECT_EQ(seq_lens.size(), 8U);
  for (const uint32_t seq_len : seq_lens) EXPECT_EQ(seq_len % (seq_len < 128 ? 8 : 64), 0U);
  EXPECT_GT(ratio(tokens["short"] + tokens["web"], capacity), 0.92);
}

TEST(Buckets, LittleDataGetsFewOfThem) {
  FakeCorpus corpus;
  corpus.add("web", web_lengths(200, 1));
  const Curriculum curriculum{.seq_len = 4096, .global_batch = 32, .sources = {{"web", {1}}}};
  EXPECT_LE(corpus.start({.packing = Packing::kBucket}, curriculum).bucket_lengths.size(), 3U);
}

TEST(Buckets, AFarStepIsTheSameFromAnyDirection) {
  FakeCorpus corpus;
  corpus.add("a", web_lengths(3000, 1));
  corpus.add("b", web_lengths(500, 2));
  const Curriculum curriculum{
      .seq_len = 2048, .global_batch = 4, .sources = {{"a", {3}}, {"b", {1, 40}}}};
  const auto run = corpus.start({.packing = Packing::kBucket}, curriculum);
  PlanReader wanderer(corpus, run);
  wanderer.read(300'000);
  for (const uint64_t step : {299'999, 70'001, 255, 8192, 200'000}) {
    EXPECT_EQ(wanderer.read(step), PlanReader(corpus, run).read(step)) << step;
  }
}

TEST(Balance, KeepsEachGroupsRowsAndEvensOutEveryWorldSize) {
  FakeCorpus corpus;
  corpus.add("web", scaled(web_lengths(20'000, 1), 4, 1));
  Curriculum curriculum{.seq_len = 16'384, .global_batch = 64, .sources = {{"web", {1}}}};
  PlanReader plain(corpus, corpus.start({}, curriculum));
  curriculum.balance = 32;
  PlanReader balanced(corpus, corpus.start({}, curriculum));
  std::map<size_t, std::array<uint64_t, 2>> slowest;  // By a rank's rows.
  for (uint64_t step = 0; step < 40; ++step) {
    const std::array batches = {plain.read(step), balanced.read(step)};
    for (const ptrdiff_t first : {0, 32}) {
      ASSERT_TRUE(std::ranges::is_permutation(std::span(batches[0]).subspan(first, 32),
                                              std::span(batches[1]).subspan(first, 32)));
    }
    for (const size_t each : {2, 4, 8, 16}) {
      for (const size_t which : {0, 1}) {
        std::vector<uint64_t> costs(64 / each);
        for (size_t row = 0; row < 64; ++row)
          costs[row / each] += attention_cost(batches[which][row].pieces);
        slowest[each][which] +=
            std::ranges::max(costs) - (std::reduce(costs.begin(), costs.end()) / costs.size());
      }
    }
  }
  for (const auto& [each, excess] : slowest)
    EXPECT_LT(ratio(excess[1], excess[0]), each < 16 ? 0.5 : 0.7) << each;
}

TEST(Balance, IsAPermutationOfAnyNumberOfRows) {
  for (uint32_t count = 0; count < 40; ++count) {
    std::vector<uint64_t> costs(count);
    for (uint32_t i = 0; i < count; ++i) costs[i] = mix(count, i) % 5;
    std::vector<uint32_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_TRUE(std::ranges::is_permutation(balanced_order(costs, 15), all));
  }
}

TEST(LongDocuments, ComeTheirWeightsTimesInAnEpoch) {
  FakeCorpus corpus;
  corpus.add("web", web_lengths(30'000, 1));
  const FakeLengths& lengths = *corpus.sources["web"];
  const Curriculum curriculum{.seq_len = 8192,
                              .global_batch = 16,
                              .sources = {{"web", {1, 1}}},
                              .long_documents = LongDocuments{2000, 2.5}};
  PlanReader reader(corpus, corpus.start({}, curriculum));
  std::vector<uint64_t> read(lengths.documents());
  uint64_t rows = 0;
  for (uint64_t step = 0; reader.plan().has_step(step); ++step) {
    for (const ReadRow& row : reader.read(step)) {
      std::set<uint64_t> starts;
      for (const Piece& piece : row.pieces) {
        read[piece.document] += piece.length;
        ASSERT_TRUE(starts.insert(piece.position).second);
      }
      rows += row.source.empty() ? 0 : 1;
    }
  }
  std::array<uint64_t, 4> long_by_times{};
  for (uint64_t document = 0; document < read.size(); ++document) {
    const uint64_t length = lengths.length_of(document);
    ASSERT_EQ(read[document] % length, 0U);
    if (length < 2000) {
      ASSERT_EQ(read[document], length);
    } else {
      ++long_by_times.at(read[document] / length);
    }
  }
  EXPECT_EQ(long_by_times[0] + long_by_times[1], 0U);
  EXPECT_NEAR(ratio(long_by_times[3], long_by_times[2] + long_by_times[3]), 0.5, 0.04);
  EXPECT_GT(ratio(std::reduce(read.begin(), read.end()), rows * 8192), 0.99);
}

TEST(LongContext, APhaseFrom4kTo128kKeepsRowsFullSharesExactAndMostDocumentsWhole) {
  FakeCorpus corpus;
  std::vector<uint32_t> books = web_lengths(4000, 1);
  for (size_t i = 0; i < books.size(); i += 100) books[i] = 40'000 + static_cast<uint32_t>(i);
  corpus.add("books", books, 100);
  corpus.add("web", web_lengths(5000, 2), 100);
  Curriculum curriculum{
      .seq_len = 4096, .global_batch = 16, .sources = {{"books", {1}}, {"web", {1}}}};
  curriculum.phases = {{.from_step = 500,
                        .seq_len = 131'072,
                        .long_documents = LongDocuments{32'768, 3, {"books"}}}};
  PlanReader reader(corpus, corpus.start({}, curriculum));
  std::map<std::string, uint64_t> tokens;
  uint64_t long_tokens = 0;
  uint64_t uncut_tokens = 0;
  for (uint64_t step = 500; step < 600; ++step) {
    for (const ReadRow& row : reader.read(step)) {
      tokens[row.source] += tokens_of(row);
      for (const Piece& piece : row.source == "books" ? row.pieces : std::vector<Piece>()) {
        const uint64_t length = corpus.sources["books"]->length_of(piece.document);
        long_tokens += length >= 32'768 ? piece.length : 0;
        uncut_tokens += length >= 32'768 && piece.length == length ? length : 0;
      }
    }
  }
  const uint64_t all = tokens["books"] + tokens["web"];
  EXPECT_GT(ratio(all, uint64_t{100} * 16 * 131'072), 0.98);
  EXPECT_NEAR(ratio(tokens["books"], all), 0.5, 0.01);
  const double before = ratio(40 * uint64_t{41'950}, std::reduce(books.begin(), books.end()));
  EXPECT_NEAR(ratio(long_tokens, tokens["books"]), 3 * before / (1 + (2 * before)), 0.04);
  EXPECT_GT(ratio(uncut_tokens, long_tokens), 0.65);
}

TEST(Filters, ASelectiveOneStillFillsItsRows) {
  FakeCorpus corpus;
  corpus.add("web", web_lengths(100'000, 1));
  const Curriculum curriculum{
      .seq_len = 4096, .global_batch = 4, .sources = {{"web", {1, 1, {.max_length = 100}}}}};
  const auto plan = corpus.plan(corpus.start({}, curriculum));
  const EpochSize& size = plan->epoch_size(0, plan->stages().front());
  EXPECT_LT(size.tokens, corpus.sources["web"]->tokens() / 100);
  EXPECT_GT(ratio(size.tokens, size.all_rows() * 4096), 0.99);
}

TEST(Filters, AFewExclusionsReadNoLengths) {
  FakeCorpus corpus;
  corpus.add("huge", web_lengths(1000, 2), 20'000'000);
  Curriculum curriculum{.seq_len = 4096, .global_batch = 4, .sources = {{"huge", {1}}}};
  const uint64_t document =
      PlanReader(corpus, corpus.start({}, curriculum)).read(3)[1].pieces[0].document;
  curriculum.sources["huge"].filter.exclude.emplace(
      std::vector<Interval>{{document, document + 1}});
  const auto plan = corpus.plan(corpus.start({}, curriculum));
  EXPECT_TRUE(plan->slots_with(0, document, 1, kNever).empty());
  EXPECT_FALSE(plan->slots_with(0, document + 1, 1, kNever).empty());
}

TEST(DocumentLists, ReadAsPeopleSaveThem) {
  const std::vector<Interval> expected = {{1, 3}, {7, 13}};
  for (const char* text :
       {"1\n2\n7-12\n", "\xef\xbb\xbf# bad\r\n\r\n 2 \r\n1\r\n7-9 # more\r\n10-12",
        "[1, 2,\n 7,8,9,10,11,12, 8]", "1\r2 # a\r7-12\r"}) {
    EXPECT_EQ(DocumentList::parse(text, "list").runs(), expected) << text;
  }
  for (const char* text :
       {"1\n-2", "1\n5-4", "1\nid", "1\n2.0", "1\n99999999999999999999", "1\n1-2-3"}) {
    EXPECT_TRUE(fails([&] { DocumentList::parse(text, "list"); }, Code::kInvalid, "list:2"))
        << text;
  }
}

}  // namespace
}  // namespace headrace
