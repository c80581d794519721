#include "audit/gate.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "audit/batch_checks.h"
#include "audit/media_checks.h"
#include "audit/mixture_check.h"
#include "audit/stretches.h"
#include "base/checksum.h"
#include "base/settings.h"
#include "base/text.h"
#include "loader/loader.h"

namespace headrace {
namespace {

// Of a larger batch, the first ranks' part is looked at.
constexpr uint64_t kMostBatchTokens = uint64_t{1} << 21U;
constexpr uint64_t kMostMediaRows = 8;
constexpr size_t kMostSampledPhases = 16;
constexpr uint32_t kMostRanks = 8;
constexpr Duration kLongestWait = std::chrono::seconds(2);
constexpr double kMostSlowing = 5;
constexpr Duration kUnnoticedWait = std::chrono::milliseconds(20);

class RealBatches final : public Batches {
 public:
  RealBatches(const Opener& opener, Recipe recipe, const LoaderOptions& options)
      : loader_([opener] { return opener; }, std::move(recipe), options) {}

  std::optional<Batch> next() override { return loader_.next(); }
  void seek(uint64_t step) override { loader_.seek(step); }
  std::string state() override { return loader_.state(); }
  void load_state(std::string_view text) override { loader_.load_state(text); }

 private:
  Loader loader_;
};

// The step, and the checksums of each row's ids, labels and positions.
void append_marks(const Batch& batch, std::vector<uint64_t>& marks) {
  for (uint64_t row = 0; row < batch.rows; ++row) {
    marks.push_back(batch.step);
    for (uint64_t array = 0; array < 3; ++array) {
      const int64_t* const values = batch.values() + (array * batch.size()) + (row * batch.width);
      marks.push_back(
          crc32c({reinterpret_cast<const char*>(values), batch.width * sizeof(int64_t)}));
    }
    if (batch.media) marks.push_back(mark_of_media(*batch.media, row));
  }
}

// The mean without the longest, since one hiccup of the machine is no trend.
Duration usual_wait(std::span<const Duration> waits) {
  return (std::reduce(waits.begin(), waits.end()) - std::ranges::max(waits)) /
         std::max<ptrdiff_t>(std::ssize(waits) - 1, 1);
}

class Gate {
 public:
  Gate(Explainer& run, const OpenBatches& open, const GateOptions& options)
      : run_(run), open_(open), options_(options), checker_(run, problems_) {
    for (Interval phase : phases_of(run)) {
      phase.begin = run.run().first_unskipped(std::max(phase.begin, run.first_step()));
      if (phase.begin < phase.end) phases_.push_back(phase);
    }
    if (phases_.empty())
      throw Error(Code::kUsage, "{}: the run has no step left to check", run.recipe().origin);
    choose_world_sizes();
  }

  std::vector<Check> check() {
    for (const Interval& phase : phases_) {
      if (const auto problem = check_mixture(run_, phase))
        problems_.try_emplace("mixture", *problem);
    }
    const auto plain = start({.world_size = world_size_});
    const auto shifted = start({.world_size = world_size_, .shifted_labels = true});
    for (const Interval& steps : samples()) check_steps(steps, *plain, *shifted);
    const std::string speed = check_throughput();
    const std::string seen = fmt::format("{} tokens in {} steps", format_count(tokens_), steps_);
    std::vector<uint32_t> sizes = factors_;
    for (uint32_t& size : sizes) size *= world_size_;
    std::vector<Check> checks = {
        {"tokens", true, seen + " are their datasets'"},
        {"masks", true, "loss and attention boundaries follow the segments"},
        {"labels", true, "unshifted and shifted"},
        {"positions", true, "they restart at each segment"},
        {"documents", true, "none is filtered out, or comes twice in an epoch"},
        {"mixture", true, "each source has its share of the tokens"},
        {"resume", true,
         fmt::format("saved at world size {}, the same at {}", world_size_,
                     fmt::join(sizes, ", "))},
        {"throughput", true, speed}};
    if (has_media())
      checks.insert(
          checks.begin() + 1,
          {"media", true, counted(items_, "item") + " are whole, and equal when decoded again"});
    for (Check& check : checks) {
      if (problems_.contains(check.name)) check = {check.name, false, problems_[check.name]};
    }
    return checks;
  }

 private:
  bool has_media() const { return !run_.open_recipe().media().empty(); }

  void choose_world_sizes() {
    uint32_t common = 0;
    uint64_t most_tokens = 0;
    for (const auto& [stage, steps] :
         stages_in(run_.plan(), {phases_.front().begin, run_.recipe().steps.value_or(kNever)})) {
      common = std::gcd(common, stage->shape.batch);
      most_tokens = std::max(
          most_tokens, stage->shape.batch *
                           std::max<uint64_t>(stage->shape.seq_len,
                                              has_media() ? kMostBatchTokens / kMostMediaRows : 1));
    }
    while (world_size_ < common &&
           (common % world_size_ != 0 || most_tokens / world_size_ > kMostBatchTokens))
      ++world_size_;
    for (uint32_t factor = 2; factor <= kMostRanks; ++factor) {
      if (common / world_size_ % factor == 0) factors_.push_back(factor);
    }
    if (factors_.size() > 2) factors_.erase(factors_.begin() + 1, factors_.end() - 1);
    if (factors_.empty()) factors_ = {1};
  }

  // They do not overlap.
  std::vector<Interval> samples() const {
    std::vector<Interval> steps;
    const size_t count = std::min(phases_.size(), kMostSampledPhases);
    for (size_t i = 0; i < count; ++i) {
      const Interval phase = phases_[count == 1 ? 0 : i * (phases_.size() - 1) / (count - 1)];
      // The steps on both sides of a change.
      const uint64_t first =
          std::max(phase.begin - std::min(phase.begin, options_.steps / 4), phases_.front().begin);
      steps.push_back({first, first + std::min(options_.steps, phases_.back().end - first)});
    }
    if (const uint64_t end = phases_.back().end; end != kNever) {
      steps.push_back(
          {end - std::min(end - phases_.front().begin, divide_up(options_.steps, 4)), end});
    }
    return joined(std::move(steps));
  }

  std::unique_ptr<Batches> start(const LoaderOptions& options, const std::string& state = "") {
    auto batches = open_(options);
    batches->load_state(state.empty() ? encode_state(run_.run(), run_.first_step()) : state);
    return batches;
  }

  void check_steps(Interval steps, Batches& plain, Batches& shifted) {
    plain.seek(steps.begin);
    shifted.seek(steps.begin);
    std::string state = plain.state();
    std::vector<std::vector<uint64_t>> later;  // The batches after `state`.
    for (uint64_t step = run_.run().first_unskipped(steps.begin); step < steps.end;
         step = run_.run().first_unskipped(step + 1)) {
      if (later.size() == 1 &&
          step == steps.begin + 1) {  // As a trainer saves: with the loader ahead of it.
        state = plain.state();
        later.clear();
      }
      const std::optional<Batch> batch = plain.next();
      const std::optional<Batch> other = shifted.next();
      if (!batch || !other || batch->step != step) {
        problems_.try_emplace("resume",
                              fmt::format("the loader does not give step {} in its turn", step));
        return;
      }
      checker_.check_values(*batch, false);
      checker_.check_values(*other, true);
      checker_.check_documents(*batch);
      check_sources(*batch);
      if (const auto problem = check_items(run_, *batch, items_))
        problems_.try_emplace("media", *problem);
      append_marks(*batch, later.emplace_back());
      ++steps_;
    }
    for (const uint32_t factor : factors_) check_resume(state, later, factor);
  }

  void check_sources(const Batch& batch) {
    const std::vector<PlannedRow> planned =
        run_.plan().rows(batch.step, {0, run_.plan().shape(batch.step).batch / world_size_});
    for (const Segment& segment : batch.segments) {
      tokens_ += segment.length;
      if (segment.row < planned.size() && planned[segment.row].layout &&
          planned[segment.row].source == segment.source)
        continue;
      problems_.try_emplace(
          "mixture", fmt::format("step {}, row {}: it is not of the source that the weights chose",
                                 batch.step, segment.row));
    }
  }

  void check_resume(const std::string& state, const std::vector<std::vector<uint64_t>>& expected,
                    uint32_t factor) {
    std::vector<std::vector<uint64_t>> marks(expected.size());
    for (uint32_t rank = 0; rank < factor; ++rank) {
      const auto resumed = start({.rank = rank, .world_size = world_size_ * factor}, state);
      for (std::vector<uint64_t>& own : marks) {
        if (const std::optional<Batch> batch = resumed->next()) append_marks(*batch, own);
      }
    }
    const auto differs = std::ranges::mismatch(expected, marks).in1;
    if (differs == expected.end()) return;
    problems_.try_emplace("resume",
                          fmt::format("step {} differs after a resume from world size {} to {}",
                                      differs->front(), world_size_, world_size_ * factor));
  }

  // Within the first phase, whose batches cost alike. The first batch's wait is the start's.
  std::string check_throughput() {
    const auto loader = start({.world_size = world_size_});
    std::vector<Duration> waits;
    uint64_t tokens = 0;
    uint64_t segments = 0;
    loader->next();
    const auto began = Clock::now();
    for (auto asked = began; asked - began < options_.timed; asked = Clock::now()) {
      const std::optional<Batch> batch = loader->next();
      if (!batch || batch->step >= phases_.front().end) break;
      waits.push_back(since(asked));
      segments += batch->segments.size();
      for (const Segment& segment : batch->segments) tokens += segment.length;
    }
    if (waits.empty()) return "the first phase is too short to time";
    const double rate = static_cast<double>(tokens) / seconds_of(since(began) + Duration(1));
    const std::string speed =
        has_media()
            ? fmt::format("{:.0f} samples/s for one rank of {}",
                          static_cast<double>(segments) / seconds_of(since(began) + Duration(1)),
                          world_size_)
            : fmt::format("{:.1f} M tokens/s for one rank of {}", rate / 1e6, world_size_);
    const auto third = static_cast<ptrdiff_t>(divide_up(waits.size(), 3));
    const Duration early = usual_wait({waits.begin(), waits.begin() + third});
    const Duration late = usual_wait({waits.end() - third, waits.end()});
    if (const Duration longest = std::ranges::max(waits);
        longest > kLongestWait * (has_media() ? 10 : 1)) {
      problems_["throughput"] =
          fmt::format("one batch took {}; {}", format_duration(longest), speed);
    } else if (!has_media() && late > kUnnoticedWait && late > kMostSlowing * early) {
      problems_["throughput"] = fmt::format("a batch slowed from {} to {}; {}",
                                            format_duration(early), format_duration(late), speed);
    } else if (rate < static_cast<double>(options_.least_tokens_per_second)) {
      problems_["throughput"] = fmt::format("{}, under the {} asked for", speed,
                                            format_count(options_.least_tokens_per_second));
    }
    return speed;
  }

  Explainer& run_;
  const OpenBatches& open_;
  GateOptions options_;
  Problems problems_;
  BatchChecker checker_;
  std::vector<Interval> phases_;
  uint32_t world_size_ = 1;
  std::vector<uint32_t> factors_;  // From that to the other world sizes.
  uint64_t steps_ = 0;
  uint64_t tokens_ = 0;
  uint64_t items_ = 0;
};

}  // namespace

OpenBatches loaders_of(Opener opener, Recipe recipe) {
  recipe.error_budget.reset();
  return [opener = std::move(opener), recipe = std::move(recipe)](const LoaderOptions& options) {
    return std::make_unique<RealBatches>(opener, recipe, options);
  };
}

std::vector<Check> run_checks(Explainer& run, const OpenBatches& open, const GateOptions& options) {
  return Gate(run, open, options).check();
}

}  // namespace headrace
