#include "audit/compare.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "audit/preview.h"
#include "audit/stretches.h"
#include "loader/window_cache.h"

namespace headrace {
namespace {

constexpr uint64_t kFurthestEndlessStep = uint64_t{1} << 16U;

// Its numbers, texts and lists of numbers, by their dotted paths.
std::map<std::string, Json> leaves_of(const Json& root) {
  std::map<std::string, Json> leaves;
  for (std::vector<std::pair<std::string, const Json*>> open = {{"", &root}}; !open.empty();) {
    const auto [path, value] = std::move(open.back());
    open.pop_back();
    if (!value->is_object() &&
        (!value->is_array() || value->empty() || !value->front().is_object())) {
      leaves[path] = *value;
      continue;
    }
    for (const auto& item : value->items())
      open.emplace_back(path + (path.empty() ? "" : ".") + item.key(), &item.value());
  }
  return leaves;
}

Json differences(const Json& ours, const Json& theirs) {
  std::map<std::string, std::pair<Json, Json>> both;
  for (const auto& [path, value] : leaves_of(ours)) both[path].first = value;
  for (const auto& [path, value] : leaves_of(theirs)) both[path].second = value;
  Json list = Json::array();
  for (const auto& [path, values] : both) {
    if (values.first != values.second)
      list.push_back({{"key", path}, {"this", values.first}, {"other", values.second}});
  }
  return list;
}

// A run that was never edited reads as its recipe does.
Json settings_of(Json method) {
  for (const char* key : {"digest", "recipe", "headrace"}) method.erase(key);
  for (Json& source : method["sources"]) {
    for (const char* key : {"place", "checksums", "tokenizer_name", "media_id"}) source.erase(key);
  }
  Json first = std::move(method["edits"][0]);
  first.erase("from_step");
  method["edits"].erase(0);
  if (method["edits"].empty()) method.erase("edits");
  method.update(first, true);
  return method;
}

Json effects_of(const Json& previewed) {
  const auto rounded = [](const Json& value) {
    return std::round(value.get<double>() * 1000) / 1000;
  };
  Json effects = {{"steps", previewed["steps"]}};
  for (const Json& phase : previewed["phases"]) {
    Json& own = effects["from step " + phase["from_step"].dump()];
    own = {{"tokens", phase["tokens"]}, {"fill", rounded(phase["fill"])}};
    for (const auto& source : phase["sources"].items()) {
      own[source.key()] = {{"share", rounded(source.value()["share"])},
                           {"epochs", rounded(source.value()["epochs"])}};
    }
  }
  return effects;
}

// A hash of which tokens of which data lie where. 0 for a step that the run does not give.
uint64_t mark_of(Explainer& run, uint64_t step) {
  const auto planned =
      plan_step(run.plan(), step, run.recipe().steps.value_or(kNever), {{0, 1}, 1});
  if (!planned || planned->step != step) return 0;
  WindowCache windows(run.sources(), 512 * kMiB);
  uint64_t mark = mix(planned->seq_len, run.recipe().pad_id.value_or(run.run().pad_id));
  for (const PlannedRow& row : run.plan().rows(step, {0, planned->rows.size()})) {
    mark = mix(mark, 0);
    if (!row.layout) continue;
    mark = derive(mark, run.run().sources.at(run.sources()[row.source]->name()).content);
    if (const Source& source = *run.sources()[row.source]; source.is_media())
      mark = derive(mark, source.media()->id());
    const auto window = windows.window_of(row);
    for (const Piece& piece : window->row(row.position.row))
      mark = mix(mix(mark, piece.position), piece.length);
  }
  return mark;
}

std::optional<uint64_t> first_difference(Explainer& run, Explainer& other) {
  std::set<uint64_t> steps;
  for (Explainer* one : {&run, &other}) {
    for (const Interval& phase : phases_of(*one)) {
      const uint64_t end = phase.end == kNever ? phase.begin + kFurthestEndlessStep : phase.end;
      for (uint64_t past = 1; past < end - phase.begin; past *= 8) steps.insert(phase.begin + past);
      steps.insert({phase.begin, end - 1, end});
    }
    for (const Interval& skip : one->run().skips) steps.insert(skip.begin);
  }
  const auto differs = [&](uint64_t step) { return mark_of(run, step) != mark_of(other, step); };
  uint64_t low = 0;  // Those before it were found equal.
  for (uint64_t high : steps) {
    if (!differs(high)) {
      low = high + 1;
      continue;
    }
    while (low < high) {
      const uint64_t middle = low + ((high - low) / 2);
      if (differs(middle))
        high = middle;
      else
        low = middle + 1;
    }
    return high;
  }
  return std::nullopt;
}

}  // namespace

Json compare(Explainer& run, Explainer& other) {
  const Json ours = preview(run, {});
  const Json theirs = preview(other, {});
  const Json settings = differences(settings_of(ours["method"]), settings_of(theirs["method"]));
  const std::optional<uint64_t> step =
      settings.empty() ? std::nullopt : first_difference(run, other);
  return {{"recipe", other.recipe().origin},
          {"same", settings.empty()},
          {"settings", settings},
          {"effects", differences(effects_of(ours), effects_of(theirs))},
          {"first_step", step ? Json(*step) : Json()}};
}

}  // namespace headrace
