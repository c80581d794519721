// The batch order is a stored format. If one of these changes, a saved run would resume into other
// batches: keep the old order for old states, and raise kOrderVersion for the new one.
#include <gtest/gtest.h>

#include "base/checksum.h"
#include "support/plans.h"

namespace headrace {
namespace {

FakeCorpus corpus_of(uint64_t large_repeats) {
  Dice dice(1);
  std::vector<uint32_t> lengths(997);
  for (uint32_t& length : lengths)
    length = static_cast<uint32_t>(dice.between(1, dice.one_in(20) ? 9000 : 900));
  FakeCorpus corpus;
  corpus.add("tiny", {700, 3, 5000});
  corpus.add("small", lengths, 9);
  corpus.add("large", lengths, large_repeats);
  return corpus;
}

std::string digest_of_steps(PlanReader& reader, std::initializer_list<uint64_t> steps) {
  Digest digest;
  for (const uint64_t step : steps) {
    for (const ReadRow& row : reader.read(step)) {
      digest.update(fmt::format("\n{} {}", row.source, row.epoch));
      for (const Piece& piece : row.pieces)
        digest.update(fmt::format(" {}+{}", piece.position, piece.length));
    }
  }
  return digest.hex();
}

std::string digest_of_order(Packing packing) {
  const FakeCorpus corpus = corpus_of(packing == Packing::kWhole ? 40 : 20'000);
  const Shuffle shuffle{.seed = 1234, .packing = packing};
  Curriculum curriculum{.seq_len = 4096,
                        .global_batch = 8,
                        .sources = {{"large", {0.7}}, {"small", {0.3, 2}}},
                        .phases = {{.from_step = 100, .ramp_steps = 50, .weights = {{"small", 2}}},
                                   {.from_step = 200, .seq_len = 8192, .global_batch = 514},
                                   {.from_step = 203, .seq_len = 1000}}};
  const auto first = corpus.start(shuffle, curriculum);
  curriculum.sources["tiny"] = {0.05};
  PlanReader reader(corpus, resume_run({first, 60}, corpus.start(shuffle, curriculum)));
  return digest_of_steps(reader, {0, 1, 59, 60, 120, 199, 200, 201, 204, 1'000'000'007});
}

std::string digest_of_selections(Packing packing) {
  const FakeCorpus corpus = corpus_of(60);
  const Shuffle shuffle{.seed = 1234, .packing = packing};
  const DocumentList few({{5, 9}});
  Curriculum curriculum{
      .seq_len = 4096,
      .global_batch = 12,
      .sources = {{"large", {0.7, 0, {.exclude = few}}}, {"small", {0.3, 2, {.min_length = 100}}}},
      .phases = {{.from_step = 100, .weights = {{"small", 2}}, .global_batch = 6}}};
  if (packing == Packing::kBucket) {
    curriculum.long_documents = {3000, 2};
  } else {
    curriculum.balance = 6;
    curriculum.phases.push_back(
        {.from_step = 150, .seq_len = 131'072, .long_documents = {{3000, 2.5}}});
    curriculum.phases.push_back({.from_step = 160, .seq_len = 32'768});
  }
  PlanReader reader(corpus, corpus.start(shuffle, curriculum));
  return digest_of_steps(reader, {0, 1, 99, 100, 150, 159, 160, 200, 20'011});
}

TEST(OrderVersion1, IsWhatItWas) {
  EXPECT_EQ(digest_of_order(Packing::kBestFit), "eab06ececcb9f61fe15251ff2d02c560");
  EXPECT_EQ(digest_of_order(Packing::kConcat), "d54c982b940e2b988049da771c05f0e6");
  EXPECT_EQ(digest_of_order(Packing::kWhole), "672529e3f3c009d1f33865f52a77fd07");
  EXPECT_EQ(digest_of_selections(Packing::kBestFit), "34023a2d0dce3f6de17cdb3db267f37d");
  EXPECT_EQ(digest_of_selections(Packing::kWhole), "f722af7be6159bdd52ef3692b8b18c98");
  EXPECT_EQ(digest_of_selections(Packing::kBucket), "0e4c4737465fa2800d6f9d23f6ac9b30");
}

}  // namespace
}  // namespace headrace
