#include "plan/recipe.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "base/toml.h"
#include "plan/recipe_media.h"

namespace headrace {
namespace {

constexpr std::array<std::string_view, 5> kPackingNames = {"concat", "best_fit", "whole", "bucket",
                                                           "sample"};
constexpr uint64_t kUsualErrorBudget = 100;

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
  throw field
      .complaint("must be 'best_fit', 'concat', 'whole', 'bucket' or 'sample', not " +
                 quote(field.text()))
      .with_hint(meant ? fmt::format("did you mean '{}'?", *meant) : "");
}

void read_list(const Field& source, const std::string& name, bool is_included, Recipe& recipe) {
  const auto field = source.find(is_included ? "include" : "exclude");
  if (!field) return;
  if (field->is_text()) {
    if (field->text().empty()) throw field->complaint("is empty");
    recipe.list_files.push_back({name, is_included, field->text()});
    return;
  }
  std::vector<Interval> runs;
  for (const Field& element : field->elements()) {
    const uint64_t document = element.integer(0, kMostRows - 1);
    runs.push_back({document, document + 1});
  }
  Filter& filter = recipe.curriculum.sources[name].filter;
  if (is_included)
    filter.include.emplace(std::move(runs));
  else if (!runs.empty())
    filter.exclude.emplace(std::move(runs));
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
    source.allow_only({"path", "weight", "max_epochs", "min_length", "max_length", "include",
                       "exclude", "media"});
    const Field path = source["path"];
    if (path.text().empty()) throw path.complaint("is empty");
    recipe.paths[name] = path.text();
    Share& share = recipe.curriculum.sources[name];
    if (const auto weight = source.find("weight")) share.weight = read_weight(*weight);
    share.max_epochs = integer_or(source, "max_epochs", epochs, 1, kMostRows);
    read_length_limits(source, share.filter);
    for (const bool is_included : {true, false}) read_list(source, name, is_included, recipe);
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

std::optional<LongDocuments> read_long_documents(const Field& table, const Curriculum& curriculum) {
  const auto field = table.find("long_documents");
  if (!field) return std::nullopt;
  field->allow_only({"min_length", "weight", "sources"});
  const Field weight = (*field)["weight"];
  LongDocuments result{.weight = weight.number()};
  if (result.weight < 1 || result.weight > kHeaviestLongWeight) {
    throw weight.complaint(fmt::format("must be from 1 to {}", kHeaviestLongWeight));
  }
  if (result.weight > 1 || field->find("min_length")) {
    result.min_length = (*field)["min_length"].integer(1, kMostRows);
  }
  const auto sources = field->find("sources");
  if (!sources) return result;
  for (const Field& name : sources->elements()) {
    if (!curriculum.sources.contains(name.text()))
      throw unknown_source(name, name.text(), curriculum);
    result.sources.push_back(name.text());
  }
  if (result.sources.empty()) throw sources->complaint("is empty; leave it out for all sources");
  std::ranges::sort(result.sources);
  return result;
}

Phase read_phase(const Field& field, const Curriculum& curriculum) {
  field.allow_only({"from_step", "ramp_steps", "weights", "seq_len", "global_batch", "balance",
                    "long_documents"});
  Phase phase;
  phase.from_step = field["from_step"].integer(0, kMostRows);
  phase.ramp_steps = integer_or<uint64_t>(field, "ramp_steps", 0, 0, kMostRows);
  phase.seq_len = integer_or<uint32_t>(field, "seq_len", 0, 1, kLongestRow);
  phase.global_batch = integer_or<uint32_t>(field, "global_batch", 0, 1, kLargestBatch);
  phase.balance = integer_or<uint32_t>(field, "balance", 0, 1, kLargestBalanceGroup);
  phase.long_documents = read_long_documents(field, curriculum);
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

void read_buckets(const Field& root, Shuffle& shuffle) {
  for (const std::string_view key : {"buckets", "one_per_row"}) {
    if (root.find(key) && shuffle.packing != Packing::kBucket) {
      throw root[key].complaint("goes with packing = 'bucket'");
    }
  }
  read_bucket_keys(root, shuffle);
  if (const auto one = root.find("one_per_row")) shuffle.buckets.one_per_row = one->boolean();
  const auto buckets = root.find("buckets");
  if (!buckets) return;
  if (buckets->json().is_array()) {
    shuffle.buckets.lengths = read_bucket_lengths(*buckets);
  } else {
    shuffle.buckets.most = static_cast<uint32_t>(buckets->integer(1, kMostBuckets));
  }
}

std::optional<uint64_t> read_error_budget(const Field& root) {
  const auto action = root.find("on_error");
  const std::string name = action ? lower_case(action->text()) : "fail";
  if (name == "skip") return integer_or(root, "error_budget", kUsualErrorBudget, 0, kMostRows);
  if (name != "fail")
    throw root["on_error"].complaint("must be 'fail' or 'skip', not " + quote(name));
  if (root.find("error_budget"))
    throw root["error_budget"].complaint("goes with on_error = 'skip'");
  return std::nullopt;
}

}  // namespace

std::string_view name_of(Packing packing) { return kPackingNames.at(static_cast<size_t>(packing)); }

std::vector<std::string> Buckets::keys() const {
  std::vector<std::string> names;
  if (is_by_source) names.emplace_back("source");
  if (is_by_modality) names.emplace_back("modality");
  if (is_by_aspect) names.emplace_back("aspect");
  return names;
}

Selection selection_of(const std::string& name, const Filter& filter,
                       const std::optional<LongDocuments>& long_documents) {
  if (!long_documents || (!long_documents->sources.empty() &&
                          !std::ranges::binary_search(long_documents->sources, name))) {
    return {filter};
  }
  // Scaling by a power of two and truncating are exact.
  const auto weight = static_cast<uint32_t>(long_documents->weight * Selection::kOnce);
  return {filter, weight > Selection::kOnce ? long_documents->min_length : kNever, weight};
}

double read_weight(const Field& field) {
  const double weight = field.number();
  if (weight < 0) throw field.complaint(fmt::format("is {}; a weight cannot be negative", weight));
  return weight;
}

void read_length_limits(const Field& source, Filter& filter) {
  filter.min_length = integer_or<uint64_t>(source, "min_length", 0, 0, kMostRows);
  filter.max_length =
      integer_or(source, "max_length", kNever, std::max<uint64_t>(filter.min_length, 1), kMostRows);
}

std::vector<uint32_t> read_bucket_lengths(const Field& field) {
  std::set<uint32_t> lengths;
  for (const Field& length : field.elements()) {
    lengths.insert(static_cast<uint32_t>(length.integer(1, kLongestRow)));
  }
  if (lengths.empty() || lengths.size() > kMostBuckets) {
    throw field.complaint(fmt::format("must have 1 to {} lengths", kMostBuckets));
  }
  return {lengths.begin(), lengths.end()};
}

// A source's rows are sorted into the buckets once, for the whole run.
void check_buckets(const Field& root, const Shuffle& shuffle, const std::vector<uint32_t>& lengths,
                   const Curriculum& curriculum) {
  if (!lengths.empty() && lengths.back() > curriculum.seq_len) {
    throw root["seq_len"].complaint(
        fmt::format("is {}, and the longest bucket is {}", curriculum.seq_len, lengths.back()));
  }
  if (curriculum.balance > 1 && !shuffle.buckets.is_keyed()) {
    throw root["balance"].complaint("has no use with buckets, whose rows cost alike");
  }
  if (curriculum.phases.empty()) return;
  for (const Field& phase : root["phases"].elements()) {
    for (const std::string_view key : {"seq_len", "balance", "long_documents"}) {
      if (!phase.find(key)) continue;
      throw phase[key]
          .complaint(shuffle.buckets.is_keyed() ? "cannot change in a run with bucket_by"
                                                : "cannot change in a run with packing = 'bucket'")
          .with_hint("global_batch changes the token budget");
    }
  }
}

std::vector<Interval> read_skips(const Field& root) {
  const auto skips = root.find("skips");
  if (!skips) return {};
  std::vector<Interval> steps;
  for (const Field& skip : skips->elements()) {
    skip.allow_only({"from_step", "steps"});
    const uint64_t first = skip["from_step"].integer(0, kMostRows - 1);
    steps.push_back({first, first + skip["steps"].integer(1, kMostRows - first)});
  }
  return joined(std::move(steps));
}

Shuffle read_shuffle(const Field& root, Packing usual) {
  Shuffle shuffle{.packing = usual};
  shuffle.seed = integer_or<uint64_t>(root, "seed", 0, 0, kNever);
  if (const auto packing = root.find("packing")) shuffle.packing = read_packing(*packing);
  shuffle.block_tokens = integer_or<uint64_t>(root, "block_tokens", 0, 1, uint64_t{1} << 28U);
  shuffle.window_blocks = integer_or<uint64_t>(root, "window_blocks", 0, 1, 4096);
  if (shuffle.block_tokens * std::max<uint64_t>(shuffle.window_blocks, 16) > kGiB) {
    throw root["block_tokens"].complaint("times window_blocks must not pass 2^30 tokens");
  }
  read_buckets(root, shuffle);
  return shuffle;
}

void read_schedule(const Field& root, Packing packing, Curriculum& curriculum) {
  if (packing == Packing::kSample) refuse_lengths(root);
  curriculum.seq_len = packing == Packing::kSample
                           ? 1
                           : static_cast<uint32_t>(root["seq_len"].integer(1, kLongestRow));
  curriculum.global_batch = static_cast<uint32_t>(root["global_batch"].integer(1, kLargestBatch));
  curriculum.lanes = integer_or(root, "lanes", curriculum.lanes, 1, kMostLanes);
  curriculum.balance = integer_or<uint32_t>(root, "balance", 1, 1, kLargestBalanceGroup);
  curriculum.long_documents = read_long_documents(root, curriculum);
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
  root.allow_only({"seed",           "seq_len", "global_batch", "packing",      "steps",
                   "epochs",         "pad_id",  "lanes",        "block_tokens", "window_blocks",
                   "sources",        "phases",  "buckets",      "one_per_row",  "balance",
                   "long_documents", "skips",   "on_error",     "error_budget", "bucket_by",
                   "media"});
  Recipe recipe;
  recipe.origin = std::move(origin);
  recipe.shuffle = read_shuffle(root, usual_packing(root));
  read_sources(root, recipe);
  read_schedule(root, recipe.shuffle.packing, recipe.curriculum);
  read_media(root, recipe);
  if (recipe.shuffle.has_buckets())
    check_buckets(root, recipe.shuffle, recipe.shuffle.buckets.lengths, recipe.curriculum);
  recipe.skips = read_skips(root);
  recipe.error_budget = read_error_budget(root);
  if (const auto steps = root.find("steps")) recipe.steps = steps->integer(1, kMostRows);
  if (const auto pad = root.find("pad_id")) {
    recipe.pad_id = static_cast<int64_t>(pad->integer(0, std::numeric_limits<uint32_t>::max()));
  }
  return recipe;
}

Recipe parse_toml_recipe(std::string_view text, const std::string& origin) {
  return read_recipe(parse_toml(text, origin), origin);
}

Recipe parse_json_recipe(std::string_view text, const std::string& origin) {
  return read_recipe(Field::parse(text, origin, Code::kInvalid), origin);
}

}  // namespace headrace
