#include "audit/preview.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "audit/stretches.h"
#include "audit/warnings.h"
#include "loader/method.h"

namespace headrace {
namespace {

constexpr uint64_t kSampledBucketSteps = 100'000;

uint64_t rounded(double value) {
  return static_cast<uint64_t>(std::min(std::round(value), 0x1p63));
}

class Previewer {
 public:
  Previewer(Explainer& run, const PreviewOptions& options)
      : run_(run), plan_(run.plan()), options_(options) {}

  Json describe_phase(Interval steps) {
    const bool is_endless = steps.end == kNever;
    if (is_endless)
      steps.end = std::max(steps.begin, plan_.stages().back().first_step) + kPreviewedSteps;
    const Stage& stage = stage_of_step(plan_.stages(), steps.begin);
    const std::vector<Reading> readings = unskipped_reading(steps);
    const uint64_t count = steps.size() - (run_.run().skipped_before(steps.end) -
                                           run_.run().skipped_before(steps.begin));
    Json phase = {{"from_step", steps.begin},
                  {"steps", count},
                  {"endless", is_endless},
                  {"seq_len", stage.shape.seq_len},
                  {"global_batch", stage.shape.batch},
                  {"sources", Json::object()}};
    double tokens = 0;
    for (const Reading& reading : readings) tokens += reading.tokens;
    double remote_bytes = 0;
    double bytes = 0;
    uint64_t window_bytes = 0;
    for (uint32_t source = 0; source < readings.size(); ++source) {
      const Reading& reading = readings[source];
      if (reading.rows == 0) continue;
      phase["sources"][run_.sources()[source]->name()] = {
          {"tokens", rounded(reading.tokens)},
          {"share", reading.tokens / tokens},
          {"epochs", reading.epochs},
          {"fill", reading.tokens / reading.capacity}};
      if (!is_in_recipe(source)) continue;
      const Source& known = *run_.sources()[source];
      const double width = static_cast<double>(known.stored_bytes()) /
                           static_cast<double>(run_.run().sources.at(known.name()).tokens);
      bytes += reading.tokens * width;
      remote_bytes += known.remote() != nullptr ? reading.tokens * width : 0;
      // A window of media is never held in memory.
      if (!known.is_media())
        window_bytes += rounded(static_cast<double>(open_tokens(source, stage)) * width);
    }
    const double seconds =
        static_cast<double>(std::max<uint64_t>(count, 1)) * seconds_of(options_.step_time);
    phase.update({{"tokens", rounded(tokens)},
                  {"fill", tokens / std::max(capacity_of(steps, count), 1.0)},
                  {"bytes_per_second", rounded(bytes / seconds)},
                  {"remote_bytes_per_second", rounded(remote_bytes / seconds)},
                  {"rank_window_bytes", window_bytes}});
    if (!run_.run().bucket_lengths.empty()) phase["shapes"] = shapes_in(steps);
    return phase;
  }

  Json describe_source(uint32_t number, const Json& phases) {
    const std::string& name = run_.sources()[number]->name();
    const SourceFacts& facts = run_.run().sources.at(name);
    Json source = {{"name", name},
                   {"place", facts.place},
                   {"documents", facts.documents},
                   {"tokens", facts.tokens},
                   {"share", static_cast<double>(plan_.stages().front().shares[number]) / kWhole}};
    double epochs = 0;
    double tokens = 0;
    for (const Json& phase : phases) {
      if (!phase["sources"].contains(name)) continue;
      epochs += phase["sources"][name]["epochs"].get<double>();
      tokens += phase["sources"][name]["tokens"].get<double>();
    }
    const bool is_endless = phases.back()["endless"];
    source["epochs"] = is_endless ? Json() : Json(epochs);
    source["tokens_read"] = is_endless ? Json() : Json(rounded(tokens));
    const Source& known = *run_.sources()[number];
    const bool is_reread =
        is_in_recipe(number) && known.remote() != nullptr && (is_endless || epochs > 1);
    source["cache_bytes"] = is_reread ? known.stored_bytes() : 0;
    return source;
  }

 private:
  bool is_in_recipe(uint32_t source) const {
    return run_.recipe().paths.contains(run_.sources()[source]->name());
  }

  std::vector<Reading> unskipped_reading(Interval steps) {
    std::vector<Reading> readings(run_.sources().size());
    for (uint64_t step = run_.run().first_unskipped(steps.begin); step < steps.end;) {
      const auto skip = std::ranges::upper_bound(run_.run().skips, step, {}, &Interval::begin);
      const uint64_t end =
          skip == run_.run().skips.end() ? steps.end : std::min(skip->begin, steps.end);
      auto sum = readings.begin();
      for (const Reading& part : reading_in(plan_, {step, end})) {
        *sum = {sum->rows + part.rows, sum->tokens + part.tokens, sum->capacity + part.capacity,
                sum->epochs + part.epochs};
        ++sum;
      }
      step = run_.run().first_unskipped(end);
    }
    return readings;
  }

  // The tokens in the windows that one rank has open at once.
  uint64_t open_tokens(uint32_t source, const Stage& stage) const {
    const SourceFacts& facts = run_.run().sources.at(run_.sources()[source]->name());
    const Treatment treatment{run_.run().shuffle, stage.shape.seq_len, (*stage.selections)[source]};
    const uint64_t slots =
        std::max<uint64_t>(stage.shape.batch / options_.world_size, stage.balance);
    const uint64_t lanes = std::min<uint64_t>(
        divide_up(slots * stage.shape.lanes, stage.shape.batch), stage.shape.lanes);
    return std::min(facts.tokens, lanes * Geometry(treatment, facts, 0, 0).usual_tokens(treatment));
  }

  Json shapes_in(Interval steps) {
    std::map<std::pair<uint32_t, uint32_t>, uint64_t> counts;
    const uint64_t sampled = std::min(steps.size(), kSampledBucketSteps);
    for (uint64_t step = steps.begin; step < steps.begin + sampled; ++step) {
      const Shape shape = plan_.shape(step);
      ++counts[{shape.seq_len, shape.batch}];
    }
    Json shapes = Json::array();
    for (const auto& [shape, count] : counts) {
      shapes.push_back({{"seq_len", shape.first},
                        {"rows", shape.second},
                        {"share", static_cast<double>(count) / static_cast<double>(sampled)}});
    }
    return shapes;
  }

  // Of `count` of the steps.
  double capacity_of(Interval steps, uint64_t count) {
    const Shape shape = stage_of_step(plan_.stages(), steps.begin).shape;
    if (run_.run().bucket_lengths.empty())
      return static_cast<double>(count) * shape.batch * shape.seq_len;
    double mean = 0;
    for (const Json& one : shapes_in(steps)) {
      mean += one["share"].get<double>() * one["rows"].get<double>() * one["seq_len"].get<double>();
    }
    return mean * static_cast<double>(count);
  }

  Explainer& run_;
  Plan& plan_;
  PreviewOptions options_;
};

}  // namespace

Json preview(Explainer& run, const PreviewOptions& options) {
  const Recipe& recipe = run.recipe();
  const std::optional<uint64_t> steps = steps_of(run.plan(), recipe);
  Json result = {{"kind", "recipe"},
                 {"seed", recipe.shuffle.seed},
                 {"packing", name_of(recipe.shuffle.packing)},
                 {"seq_len", recipe.curriculum.seq_len},
                 {"global_batch", recipe.curriculum.global_batch},
                 {"buckets", run.run().bucket_lengths},
                 {"steps", steps ? Json(*steps) : Json()},
                 {"skipped_steps", run.run().skipped_before(steps.value_or(kNever))},
                 {"world_size", options.world_size},
                 {"step_seconds", seconds_of(options.step_time)},
                 {"method", method_of(run.open_recipe(), run.run())}};
  Previewer previewer(run, options);
  for (const Interval& phase : phases_of(run))
    result["phases"].push_back(previewer.describe_phase(phase));
  uint64_t cache_bytes = 0;
  for (uint32_t number = 0; number < run.sources().size(); ++number) {
    result["sources"].push_back(previewer.describe_source(number, result["phases"]));
    cache_bytes += result["sources"].back()["cache_bytes"].get<uint64_t>();
  }
  result["cache_bytes"] = cache_bytes;
  result["warnings"] = warnings_about(run, result);
  return result;
}

}  // namespace headrace
