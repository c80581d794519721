// Each acceptance check passes on the real loader, and fails on a loader with its fault.
#include "audit/gate.h"

#include <gtest/gtest.h>

#include <set>
#include <thread>

#include "open/opener.h"
#include "support/files.h"

namespace headrace {
namespace {

struct Fault {
  std::function<void(Batch&, const LoaderOptions&)> spoil = [](Batch&, const LoaderOptions&) {};
  bool saves_ahead = false;
};

class FaultyBatches final : public Batches {
 public:
  FaultyBatches(std::unique_ptr<Batches> real, LoaderOptions options, Fault fault)
      : real_(std::move(real)), options_(std::move(options)), fault_(std::move(fault)) {}

  std::optional<Batch> next() override {
    std::optional<Batch> batch = real_->next();
    if (batch) fault_.spoil(*batch, options_);
    return batch;
  }
  void seek(uint64_t step) override { real_->seek(step); }
  void load_state(std::string_view text) override { real_->load_state(text); }
  std::string state() override {
    const State state = decode_state(real_->state(), "");
    return encode_state(state.run, state.step + (fault_.saves_ahead ? 1 : 0));
  }

 private:
  std::unique_ptr<Batches> real_;
  LoaderOptions options_;
  Fault fault_;
};

class Gate : public testing::Test {
 protected:
  using Names = std::set<std::string>;

  Gate() {
    prepare_texts(random_texts(600, 150, 1), folder / "a");
    prepare_texts(random_texts(100, 900, 2), folder / "b");
  }

  Names failed(const Fault& fault = {}) {
    Explainer run(OpenRecipe(make_opener(), recipe), std::nullopt);
    const auto open = [&, real = loaders_of(make_opener(), recipe)](const LoaderOptions& wanted) {
      return std::make_unique<FaultyBatches>(real(wanted), wanted, fault);
    };
    Names names;
    for (const Check& check : run_checks(run, open, options)) {
      if (!check.is_ok) names.insert(check.name);
    }
    return names;
  }

  // At the same place of the global batch, whatever the world size: in the middle of a segment.
  static Fault changing(uint64_t array, const std::function<int64_t(int64_t)>& change) {
    return {[=](Batch& batch, const LoaderOptions& own) {
      if (batch.step != 41 || own.rank != 0) return;
      const Segment& segment =
          *std::ranges::find_if(batch.segments, [](const Segment& s) { return s.length > 3; });
      int64_t& value = batch.values()[(array * batch.size()) +
                                      (uint64_t{segment.row} * batch.seq_len) + segment.start + 1];
      value = change(value);
    }};
  }

  Scratch folder;
  Recipe recipe{.shuffle = {.block_tokens = 700, .window_blocks = 3},
                .curriculum = {.seq_len = 64,
                               .global_batch = 12,
                               .sources = {{"a", {1}}, {"b", {2}}},
                               .phases = {{.from_step = 40, .seq_len = 128}}},
                .paths = {{"a", (folder / "a").key}, {"b", (folder / "b").key}},
                .steps = 300};
  GateOptions options{.timed = std::chrono::milliseconds(20)};
};

TEST_F(Gate, PassesEveryPacking) {
  recipe.skips = {{3, 5}, {39, 41}};
  recipe.curriculum.sources["a"].filter.min_length = 20;
  recipe.curriculum.sources["b"].max_epochs = 2;
  for (const Packing packing :
       {Packing::kBestFit, Packing::kConcat, Packing::kWhole, Packing::kBucket}) {
    recipe.shuffle.packing = packing;
    if (packing == Packing::kBucket)
      recipe.curriculum.phases = {{.from_step = 40, .global_batch = 6}};
    EXPECT_EQ(failed(), Names()) << name_of(packing);
  }
}

TEST_F(Gate, FindsOneWrongValue) {
  const auto plus_one = [](int64_t value) { return value + 1; };
  EXPECT_EQ(failed(changing(0, plus_one)), Names{"tokens"});
  EXPECT_EQ(failed(changing(1, plus_one)), Names{"labels"});
  EXPECT_EQ(failed(changing(1, [](int64_t) { return kIgnoredLabel; })), Names{"masks"});
  EXPECT_EQ(failed(changing(2, plus_one)), Names{"positions"});
}

TEST_F(Gate, FindsAttentionAcrossDocuments) {
  EXPECT_EQ(failed({[](Batch& batch, const LoaderOptions&) {
              batch.cu_seqlens.erase(batch.cu_seqlens.begin() + 1);
            }}),
            Names{"masks"});
}

TEST_F(Gate, FindsADocumentThatComesTwice) {
  EXPECT_EQ(failed({[](Batch& batch, const LoaderOptions&) {
              batch.segments.push_back(batch.segments.front());
            }}),
            Names{"documents"});
}

TEST_F(Gate, FindsASourceThatIsMostlyPadding) {
  prepare_texts({"short"}, folder / "c");
  recipe.paths["c"] = (folder / "c").key;
  recipe.curriculum.sources["c"] = {1};
  EXPECT_EQ(failed(), Names{"mixture"});
}

TEST_F(Gate, FindsAStateThatCountsWhatWasBuiltAhead) {
  EXPECT_EQ(failed({.saves_ahead = true}), Names{"resume"});
}

TEST_F(Gate, FindsBatchesThatDependOnTheWorldSize) {
  EXPECT_EQ(failed({[](Batch& batch, const LoaderOptions& own) {
              batch.values()[0] += own.rank == 5 ? 1 : 0;
            }}),
            Names{"resume"});
}

TEST_F(Gate, FindsALoaderThatSlowsOrIsTooSlow) {
  options = {.steps = 1, .timed = std::chrono::seconds(60)};
  EXPECT_EQ(failed({[](Batch& batch, const LoaderOptions&) {
              if (batch.step == 39) std::this_thread::sleep_for(std::chrono::milliseconds(2100));
            }}),
            Names{"throughput"});
  EXPECT_EQ(failed({[](Batch& batch, const LoaderOptions&) {
              if (batch.step > 26 && batch.step < 40)
                std::this_thread::sleep_for(std::chrono::milliseconds(100));
            }}),
            Names{"throughput"});
  options.least_tokens_per_second = kMostRows;
  EXPECT_EQ(failed(), Names{"throughput"});
}

}  // namespace
}  // namespace headrace
