#include "plan/recipe_media.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "media/contract.h"

namespace headrace {
namespace {

void refuse(const Field& table, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const auto field = table.find(key))
      throw field->complaint("has no use with packing = 'sample', where each sample is a row");
  }
}

// The mask between modalities is one for the whole batch.
void refuse_own_rules(const Field& own) {
  if (const auto budget = own.find("replace_budget")) throw budget->complaint("belongs in [media]");
  for (const auto& [name, table] : own.members()) {
    if (table.json().is_object() && table.find("sees"))
      throw table["sees"].complaint(fmt::format("belongs in [media.{}]", printable(name)));
  }
}

}  // namespace

Packing usual_packing(const Field& root) {
  if (root.find("seq_len")) return Packing::kBestFit;
  const auto sources = root.find("sources");
  const bool has_media =
      root.find("media") ||
      (sources && std::ranges::any_of(sources->members(), [](const auto& source) {
         return source.second.find("media").has_value();
       }));
  return has_media ? Packing::kSample : Packing::kBestFit;
}

void read_bucket_keys(const Field& root, Shuffle& shuffle) {
  const auto field = root.find("bucket_by");
  if (!field) return;
  Buckets& buckets = shuffle.buckets;
  for (const Field& key : field->is_text() ? std::vector{*field} : field->elements()) {
    const std::string name = lower_case(key.text());
    if (name != "source" && name != "modality" && name != "aspect")
      throw key.complaint("must be 'source', 'modality' or 'aspect', not " + quote(key.text()));
    buckets.is_by_source |= name == "source";
    buckets.is_by_modality |= name == "modality";
    buckets.is_by_aspect |= name == "aspect";
  }
  if (buckets.is_keyed() &&
      (shuffle.packing == Packing::kBestFit || shuffle.packing == Packing::kConcat))
    throw field->complaint("goes with packing = 'sample', 'whole' or 'bucket'");
}

void refuse_lengths(const Field& root) {
  refuse(root, {"long_documents"});
  if (const auto phases = root.find("phases")) {
    for (const Field& phase : phases->elements()) refuse(phase, {"seq_len", "long_documents"});
  }
  if (const auto sources = root.find("sources")) {
    for (const auto& source : sources->members())
      refuse(source.second, {"min_length", "max_length"});
  }
}

void read_media(const Field& root, Recipe& recipe) {
  Buckets& buckets = recipe.shuffle.buckets;
  std::optional<uint32_t> row_tokens;
  if (recipe.shuffle.packing == Packing::kSample)
    row_tokens =
        root.find("seq_len") ? static_cast<uint32_t>(root["seq_len"].integer(1, kLongestRow)) : 0;
  const std::optional<Field> shared = root.find("media");
  if (const auto budget = shared ? shared->find("replace_budget") : std::nullopt)
    recipe.replace_budget = budget->integer(0, kMostRows);
  bool has_aspects = false;
  for (const auto& [name, source] : root["sources"].members()) {
    std::vector<Field> tables;
    if (shared) tables.push_back(*shared);
    if (const auto own = source.find("media")) refuse_own_rules(tables.emplace_back(*own));
    if (tables.empty()) continue;
    media::Contract contract = media::read_contract(tables, row_tokens);
    contract.is_by_modality = buckets.is_by_modality;
    contract.is_by_aspect = buckets.is_by_aspect;
    has_aspects = has_aspects || contract.aspects() > 1;
    buckets.groups = std::max(buckets.groups, contract.groups());
    recipe.contracts[name] = media::encode_contract(tables, contract);
  }
  if (buckets.is_by_aspect && !has_aspects)
    throw root["bucket_by"].complaint(
        "has 'aspect', which needs aspect_buckets in [media.image] or [media.video]");
  if (buckets.is_by_modality) buckets.groups = std::max(buckets.groups, 8U);
}

}  // namespace headrace
