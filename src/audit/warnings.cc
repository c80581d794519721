#include "audit/warnings.h"

#include <nlohmann/json.hpp>

#include "audit/stretches.h"
#include "base/text.h"
#include "loader/feed.h"

namespace headrace {
namespace {

constexpr double kManyEpochs = 4.5;
constexpr double kLowFill = 0.9;
constexpr uint64_t kSlowToCountSamples = 10'000'000;
constexpr uint64_t kSlowToCountDocuments = 200'000'000;

class Warner {
 public:
  Warner(Explainer& run, const Json& previewed) : run_(run), previewed_(previewed) {}

  Json take() && { return std::move(warnings_); }

  void of_run() {
    const Json& last = previewed_["phases"].back();
    for (const Phase& phase : run_.recipe().curriculum.phases) {
      if (phase.from_step <= last["from_step"]) continue;
      add("phase_after_end", "the run ends before the phase at step {}",
          format_count(phase.from_step));
    }
    const Json& steps = previewed_["steps"];
    if (const uint64_t asked = run_.recipe().steps.value_or(0); steps.is_number() && steps < asked)
      add("ends_early", "the data runs out after {} of the {} steps asked for", steps.dump(),
          asked);
    of_shapes();
    if (const auto& skips = run_.run().skips;
        !skips.empty() && !steps.is_null() && skips.back().begin >= steps) {
      add("skip_after_end", "the run ends before the skip at step {}",
          format_count(skips.back().begin));
    }
    for (const Json& phase : previewed_["phases"]) of_phase(phase);
  }

  void of_source(uint32_t number) {
    const Json& source = previewed_["sources"][number];
    const std::string& name = run_.sources()[number]->name();
    if (!run_.recipe().paths.contains(name)) return;
    of_epochs(name, source);
    of_long_documents(number, name);
    if (run_.sources()[number]->is_media()) {
      of_media(name, run_.sources()[number]->media()->dataset());
      return;
    }
    const auto dataset = run_.sources()[number]->dataset();
    if (!dataset->has_checksums()) {
      add("no_checksums", "source {} has no checksums; `headrace index` adds them", quote(name));
    }
    if (dataset->has_masks()) of_chat(name, *dataset);
    const Stage& stage = run_.plan().stages().back();
    const Treatment treatment{run_.run().shuffle, stage.shape.seq_len, (*stage.selections)[number]};
    if (!treatment.needs_count(dataset->documents()) || stage.shares[number] == 0) return;
    if (dataset->documents() > kSlowToCountDocuments) {
      add("slow_start", "each rank must read the lengths of all {} documents of source {}",
          format_count(dataset->documents()), quote(name));
    }
    const uint64_t kept = run_.plan().epoch_size(number, stage).tokens;
    if (kept < dataset->tokens() / 2) {
      add("filtered", "the filters of source {} leave {} of its {} tokens", quote(name),
          format_count(kept), format_count(dataset->tokens()));
    }
  }

 private:
  template <typename... Args>
  void add(std::string_view kind, fmt::format_string<Args...> format, Args&&... args) {
    warnings_.push_back(
        {{"kind", kind}, {"message", fmt::format(format, std::forward<Args>(args)...)}});
  }

  // As the loader does, it looks at the phases that come after the data has run out too.
  void of_shapes() {
    const Interval steps{0, run_.recipe().steps.value_or(kNever)};
    uint32_t batch = 0;
    for (const auto& [stage, own] : stages_in(run_.plan(), steps)) {
      if (std::exchange(batch, stage->shape.batch) == stage->shape.batch ||
          batch % previewed_["world_size"].get<uint32_t>() == 0)
        continue;
      add("world_size", "from step {}, the world size does not divide global_batch",
          format_count(own.begin));
    }
  }

  void of_long_documents(uint32_t number, const std::string& name) {
    double times = 0;
    for (const Json& phase : previewed_["phases"]) {
      const Stage& stage = stage_of_step(run_.plan().stages(), phase["from_step"]);
      const double weight =
          static_cast<double>((*stage.selections)[number].long_weight) / Selection::kOnce;
      if (weight > 1 && phase["sources"].contains(name))
        times += weight * phase["sources"][name]["epochs"].get<double>();
    }
    if (times > kManyEpochs)
      add("repeated", "the long documents of source {} are repeated {:.0f} times", quote(name),
          times);
  }

  void of_phase(const Json& phase) {
    const std::string from = format_count(phase["from_step"]);
    if (phase["fill"] < kLowFill && phase["steps"] > 0) {
      add("padding", "from step {}, {:.0f}% of the batches is padding", from,
          100 * (1 - phase["fill"].get<double>()));
    }
    if (phase["remote_bytes_per_second"] > 0 &&
        phase["rank_window_bytes"] > LoaderOptions().memory_bytes / 4 * 3) {
      add("memory",
          "from step {}, a rank's open windows take {}, more than the default `memory` holds; give "
          "it that much cache, or lower `lanes`",
          from, format_size(phase["rank_window_bytes"]));
    }
    for (const auto& source : phase["sources"].items()) {
      if (source.value()["epochs"].get<double>() <= phase["steps"].get<double>()) continue;
      add("repeated_in_step", "from step {}, one step holds all of source {} more than once", from,
          quote(source.key()));
    }
  }

  void of_epochs(const std::string& name, const Json& source) {
    const Json& phases = previewed_["phases"];
    const Json& last = phases.back();
    const uint64_t max_epochs = run_.recipe().curriculum.sources.at(name).max_epochs;
    if (std::ranges::none_of(phases.get_ref<const Json::array_t&>(),
                             [&](const Json& phase) { return phase["sources"].contains(name); })) {
      add("unread", "source {} is {}", quote(name),
          last["endless"] == true ? "not read in the steps previewed" : "never read");
    } else if (source["epochs"].is_number() && source["epochs"] > kManyEpochs) {
      add("repeated", "source {} is repeated {:.0f} times", quote(name),
          source["epochs"].get<double>());
    } else if (last["endless"] == true && max_epochs == 0 && last["sources"].contains(name) &&
               last["sources"][name]["epochs"] > kManyEpochs) {
      add("repeated", "source {} is repeated {:.0f} times in every {} steps", quote(name),
          last["sources"][name]["epochs"].get<double>(), format_count(last["steps"]));
    }
  }

  void of_media(const std::string& name, const MediaDataset& dataset) {
    uint64_t bad = 0;
    for (const PartStatistics& parts : dataset.manifest().parts) bad += parts.problems;
    if (bad > 0)
      add("unreadable",
          "source {} has {} that cannot be read, and the replace_budget of a rank is {}",
          quote(name), counted(bad, "field"), format_count(run_.recipe().replace_budget));
    const SourceFacts& facts = run_.run().sources.at(name);
    if (facts.documents > kSlowToCountSamples &&
        treatment_of(run_.run(), facts, 1, {run_.recipe().curriculum.sources.at(name).filter})
            .needs_count(facts.documents)) {
      add("slow_start", "each rank must read the records of all {} samples of source {}",
          format_count(facts.documents), quote(name));
    }
  }

  void of_chat(const std::string& name, const Dataset& dataset) {
    const Stage& first = run_.plan().stages().front();
    const std::vector<uint32_t>& buckets = run_.run().bucket_lengths;
    const uint32_t longest_row = buckets.empty() ? first.shape.seq_len : buckets.back();
    if (!Treatment{run_.run().shuffle}.keeps_documents_whole()) {
      add("cuts_conversations", "{} packing cuts some conversations of source {}; 'whole' does not",
          name_of(run_.run().shuffle.packing), quote(name));
    }
    const auto& lengths = dataset.manifest().lengths;
    const uint64_t longest = std::min(lengths ? lengths->longest : 0,
                                      run_.recipe().curriculum.sources.at(name).filter.max_length);
    if (longest > longest_row) {
      add("cuts_conversations",
          "source {} has conversations of up to {} tokens, which rows of {} cut; give it a "
          "max_length",
          quote(name), format_count(longest), format_count(longest_row));
    }
  }

  Explainer& run_;
  const Json& previewed_;
  Json warnings_ = Json::array();
};

}  // namespace

Json warnings_about(Explainer& run, const Json& previewed) {
  Warner warner(run, previewed);
  for (uint32_t number = 0; number < run.sources().size(); ++number) warner.of_source(number);
  warner.of_run();
  return std::move(warner).take();
}

}  // namespace headrace
