#include "plan/recipe.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace headrace {
namespace {

constexpr std::array<std::string_view, 3> kPackingNames = {"concat", "best_fit", "whole"};

template <typename T>
T integer_or(const Field& table, std::string_view key, T absent, uint64_t least, uint64_t most) {
  const auto field = table.find(key);
  return field ? static_cast<T>(field->integer(least, most)) : absent;
}

Packing read_packing(const Field& field) {
  std::string name = lower_case(field.text());
  std::ranges::replace(name, '-', '_');
  const auto* found = std::ranges::find(kPackingNames, name);
  if (found != kPackingNames.end()) return static_cast<Packing>(found - kPackingNames.begin());
  const auto meant = closest(name, kPackingNames);
  throw field.complaint("must be 'best_fit', 'concat' or 'whole', not " + quote(field.text()))
      .with_hint(meant ? fmt::format("did you mean '{}'?", *meant) : "");
}

void read_sources(const Field& root, Recipe& recipe) {
  const auto epochs = integer_or<uint64_t>(root, "epochs", 0, 1, kMostRows);
  const Field sources = root["sources"];
  const auto members = sources.members();
  if (members.empty() || members.size() > kMostSources) {
    throw sources.complaint(fmt::format("must have 1 to {} entries", format_count(kMostSources)));
  }
  for (const auto& [name, source] : members) {
    if (name.empty()) throw sources.complaint("has an entry with no name");
    source.allow_only({"path", "weight", "max_epochs"});
    const Field path = source["path"];
    if (path.text().empty()) throw path.complaint("is empty");
    recipe.paths[name] = path.text();
    Share& share = recipe.curriculum.sources[name];
    if (const auto weight = source.find("weight")) share.weight = read_weight(*weight);
    share.max_epochs = integer_or(source, "max_epochs", epochs, 1, kMostRows);
  }
}

Error unknown_source(const Field& field, const std::string& name, const Curriculum& curriculum) {
  std::vector<std::string_view> names;
  names.reserve(curriculum.sources.size());
  for (const auto& source : curriculum.sources) names.emplace_back(source.first);
  const auto meant = closest(name, names);
  return field.complaint("is not one of the sources")
      .with_hint(meant ? fmt::format("did you mean {}?", quote(*meant)) : "");
}

Phase read_phase(const Field& field, const Curriculum& curriculum) {
  field.allow_only({"from_step", "ramp_steps", "weights", "seq_len", "global_batch"});
  Phase phase;
  phase.from_step = field["from_step"].integer(0, kMostRows);
  phase.ramp_steps = integer_or<uint64_t>(field, "ramp_steps", 0, 0, kMostRows);
  phase.seq_len = integer_or<uint32_t>(field, "seq_len", 0, 1, kLongestRow);
  phase.global_batch = integer_or<uint32_t>(field, "global_batch", 0, 1, kLargestBatch);
  if (const auto weights = field.find("weights")) {
    for (const auto& [name, weight] : weights->members()) {
      if (!curriculum.sources.contains(name)) throw unknown_source(weight, name, curriculum);
      phase.weights[name] = read_weight(weight);
    }
  }
  if (phase.ramp_steps > 0 && phase.weights.empty()) {
    throw field["ramp_steps"].complaint("needs weights to ramp to; only weights ramp");
  }
  if (!curriculum.phases.empty()) {
    const Phase& before = curriculum.phases.back();
    const uint64_t least = before.from_step + std::max<uint64_t>(before.ramp_steps, 1);
    if (phase.from_step < least) {
      throw field["from_step"].complaint(
          fmt::format("must be {} or more, to follow the phase before it and its ramp", least));
    }
  }
  return phase;
}

void expect_some_weight(const std::map<std::string, double>& weights, const Field& field) {
  if (std::ranges::none_of(weights, [](const auto& entry) { return entry.second > 0; })) {
    throw field.complaint("gives every source a weight of 0; at least one must be positive");
  }
}

}  // namespace

std::string_view name_of(Packing packing) { return kPackingNames.at(static_cast<size_t>(packing)); }

double read_weight(const Field& field) {
  const double weight = field.number();
  if (weight < 0) throw field.complaint(fmt::format("is {}; a weight cannot be negative", weight));
  return weight;
}

Shuffle read_shuffle(const Field& root) {
  Shuffle shuffle;
  shuffle.seed = integer_or<uint64_t>(root, "seed", 0, 0, kNever);
  if (const auto packing = root.find("packing")) shuffle.packing = read_packing(*packing);
  shuffle.block_tokens = integer_or<uint64_t>(root, "block_tokens", 0, 1, uint64_t{1} << 28U);
  shuffle.window_blocks = integer_or<uint64_t>(root, "window_blocks", 0, 1, 4096);
  if (shuffle.block_tokens * std::max<uint64_t>(shuffle.window_blocks, 16) > kGiB) {
    throw root["block_tokens"].complaint("times window_blocks must not pass 2^30 tokens");
  }
  return shuffle;
}

void read_schedule(const Field& root, Curriculum& curriculum) {
  curriculum.seq_len = static_cast<uint32_t>(root["seq_len"].integer(1, kLongestRow));
  curriculum.global_batch = static_cast<uint32_t>(root["global_batch"].integer(1, kLargestBatch));
  curriculum.lanes = integer_or(root, "lanes", curriculum.lanes, 1, kMostLanes);
  std::map<std::string, double> weights;
  for (const auto& [name, share] : curriculum.sources) weights[name] = share.weight;
  expect_some_weight(weights, root);
  const auto phases = root.find("phases");
  if (!phases) return;
  for (const Field& field : phases->elements()) {
    if (curriculum.phases.size() == kMostPhases) {
      throw phases->complaint(fmt::format("has more than {} entries", format_count(kMostPhases)));
    }
    curriculum.phases.push_back(read_phase(field, curriculum));
    for (const auto& [name, weight] : curriculum.phases.back().weights) weights[name] = weight;
    expect_some_weight(weights, field);
  }
}

Recipe read_recipe(const Field& root, std::string origin) {
  root.allow_only({"seed", "seq_len", "global_batch", "packing", "steps", "epochs", "pad_id",
                   "lanes", "block_tokens", "window_blocks", "sources", "phases"});
  Recipe recipe;
  recipe.origin = std::move(origin);
  recipe.shuffle = read_shuffle(root);
  read_sources(root, recipe);
  read_schedule(root, recipe.curriculum);
  if (const auto steps = root.find("steps")) recipe.steps = steps->integer(1, kMostRows);
  if (const auto pad = root.find("pad_id")) {
    recipe.pad_id = static_cast<int64_t>(pad->integer(0, std::numeric_limits<uint32_t>::max()));
  }
  return recipe;
}

Recipe parse_json_recipe(std::string_view text, const std::string& origin) {
  return read_recipe(Field::parse(text, origin, Code::kInvalid), origin);
}

}  // namespace headrace
