#include "loader/loader.h"

#include <gtest/gtest.h>

#include <atomic>
#include <nlohmann/json.hpp>
#include <set>

#include "open/opener.h"
#include "support/dice.h"
#include "support/faulty_store.h"
#include "support/files.h"

namespace headrace {
namespace {

std::vector<int64_t> values_of(const Batch& batch) {
  return {batch.values(), batch.values() + (3 * batch.size())};
}

class Loading : public testing::Test {
 protected:
  Loading() {
    prepare_texts(texts[0], folder / "a");
    prepare_texts(texts[1], folder / "b");
  }

  Recipe recipe(Packing packing, uint32_t seq_len) const {
    return {.shuffle = {.packing = packing, .block_tokens = 700, .window_blocks = 3},
            .curriculum = {.seq_len = seq_len,
                           .global_batch = 6,
                           .sources = {{"a", {1, 2}}, {"b", {1, 3}}}},
            .paths = {{"a", (folder / "a").key}, {"b", (folder / "b").key}},
            .pad_id = 300};
  }

  // The plain way to build a batch from its segments.
  void expect_follows_segments(const Batch& batch, bool shifted) const {
    std::vector<int64_t> ids(batch.size(), 300);
    std::vector<int64_t> labels(batch.size(), -100);
    std::set<int32_t> boundaries;
    for (const Segment& segment : batch.segments) {
      const std::string& text = texts[segment.source][segment.document];
      const uint32_t at = (segment.row * batch.seq_len) + segment.start;
      for (uint32_t i = 0; i < segment.length; ++i) {
        ids[at + i] = segment.offset + i < text.size() ? text[segment.offset + i] : 256;
        if (i > 0) labels[at + i - (shifted ? 1 : 0)] = ids[at + i];
      }
      boundaries.insert(static_cast<int32_t>(at + segment.length));
    }
    for (uint32_t row = 0; row <= batch.rows; ++row)
      boundaries.insert(static_cast<int32_t>(row * batch.seq_len));
    std::vector<int64_t> expected = ids;
    expected.insert(expected.end(), labels.begin(), labels.end());
    for (int32_t i = 0; std::cmp_less(i, batch.size()); ++i)
      expected.push_back(i - *std::prev(boundaries.upper_bound(i)));
    ASSERT_EQ(values_of(batch), expected);
    ASSERT_EQ(batch.cu_seqlens, std::vector(boundaries.begin(), boundaries.end()));
    ASSERT_EQ(batch.max_seqlen,
              1 + *std::max_element(expected.end() - std::ssize(ids), expected.end()));
  }

  Scratch folder;
  std::vector<std::vector<std::string>> texts = {random_texts(300, 150, 1),
                                                 random_texts(20, 900, 2)};
};

TEST_F(Loading, BatchesAreTheirSegmentsWhateverTheThreadsAndMemory) {
  for (uint64_t seed = 0; seed < seeds(20); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Recipe wanted = recipe(dice.pick({Packing::kConcat, Packing::kBestFit, Packing::kWhole}),
                                 dice.pick<uint32_t>({7, 64, 129, 1000}));
    const LoaderOptions options{.shifted_labels = dice.one_in(2),
                                .threads = dice.pick({1U, 2U, 5U}),
                                .prefetch = dice.pick({1U, 3U, 16U}),
                                .memory_bytes = dice.pick<uint64_t>({0, 20'000, kGiB})};
    Loader loader(make_opener, wanted, options);
    Loader plain(make_opener, wanted, {.shifted_labels = options.shifted_labels});
    while (const auto batch = loader.next()) {
      ASSERT_NO_FATAL_FAILURE(expect_follows_segments(*batch, options.shifted_labels));
      ASSERT_EQ(values_of(*batch), values_of(plain.next().value_or(Batch())));
    }
    EXPECT_EQ(loader.step(), loader.steps());
    EXPECT_EQ(loader.stats()["sources"]["b"]["tokens"], 3 * Dataset(folder / "b").tokens());
  }
}

TEST_F(Loading, AFailedReadNeverChangesTheOrder) {
  for (const Packing packing : {Packing::kBestFit, Packing::kWhole}) {
    std::atomic<int> reads_until_fault = -1;
    const auto flaky = [&] {
      return faulty_opener([&](std::string_view, const std::string& key) {
        if (reads_until_fault-- == 0) throw system_error(EIO, "read", key);
      });
    };
    Loader loader(flaky, recipe(packing, 64), {.threads = 2, .prefetch = 2});
    Loader plain(make_opener, recipe(packing, 64), {});
    int failures = 0;
    while (const auto expected = plain.next()) {
      if (expected->step % 10 == 0) reads_until_fault = static_cast<int>(expected->step % 23);
      std::optional<Batch> batch;
      while (fails([&] { batch = loader.next(); }, Code::kIo)) ++failures;
      ASSERT_EQ(values_of(batch.value_or(Batch())), values_of(*expected));
    }
    EXPECT_GT(failures, 5);
  }
}

TEST_F(Loading, BuildsInLentMemoryThatIsLargeEnough) {
  Loader loader(make_opener, recipe(Packing::kBestFit, 64), {.threads = 1});
  constexpr size_t kBytes = size_t{3} * 8 * 6 * 64;
  BufferPool pool(0);
  const Buffer large = pool.acquire(kBytes);
  loader.lend(pool.acquire(kBytes - 1), kBytes - 1);
  loader.lend(large, kBytes);
  const Batch first = loader.next().value_or(Batch());
  EXPECT_EQ(first.buffer, large);
  expect_follows_segments(first, false);
}

}  // namespace
}  // namespace headrace
