#include "loader/media/contract_check.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/settings.h"
#include "base/text.h"
#include "media/elements.h"

namespace headrace {
namespace {

using media::Kind;
using media::PartKind;
using Names = std::map<std::string, PartKind>;

constexpr uint64_t kSampledRuns = 8;
constexpr uint64_t kRunSamples = 128;
constexpr size_t kMostListed = 12;

Names sampled_names(const MediaDataset& dataset) {
  Names names;
  const uint64_t runs = std::min(kSampledRuns, divide_up(dataset.samples(), kRunSamples));
  for (uint64_t run = 0; run < runs; ++run) {
    const uint64_t first = dataset.samples() * run / runs;
    dataset.scan({first, std::min(first + kRunSamples, dataset.samples())},
                 [&names](uint64_t /*number*/, const media::Sample& sample) {
                   for (const media::Part& part : sample.parts) names.emplace(part.name, part.kind);
                 });
  }
  return names;
}

void check_wanted(const MediaDataset& dataset, const media::Contract& contract, PartKind kind) {
  const auto item = static_cast<Kind>(kind);
  if (is_media(kind) && !contract.declares(item)) {
    throw Error(Code::kInvalid, "{}: has {}, and the recipe has no [media.{}]", dataset.place().key,
                item == Kind::kImage ? "images" : name_of(item), name_of(item))
        .with_hint("add that table, or name only the `fields` that are wanted in [media]");
  }
  if ((kind == PartKind::kText || kind == PartKind::kSubtitles) && contract.row_tokens != 0 &&
      !dataset.tokenizer()) {
    throw Error(Code::kInvalid, "{}: its text has no tokens, and the recipe has a seq_len",
                dataset.place().key)
        .with_hint(
            "index it with --tokenizer, or name only the `fields` that are wanted in [media]");
  }
}

// Empty if every pattern matches.
std::string unmatched(const MediaDataset& dataset, std::string_view key,
                      std::span<const std::string> patterns, const Names& names) {
  std::vector<std::string> some;
  for (auto name = names.begin(); name != names.end() && some.size() < kMostListed; ++name)
    some.push_back(quote(name->first));
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(
            names, [&](const auto& name) { return media::matches({&pattern, 1}, name.first); }))
      continue;
    return fmt::format("{}: {} in `{}` matches none of its fields, such as {}", dataset.place().key,
                       quote(pattern), key, fmt::join(some, ", "));
  }
  return "";
}

}  // namespace

void check_contract(const MediaDataset& dataset, const media::Contract& contract) {
  const Names names =
      contract.fields || !contract.no_loss.empty() ? sampled_names(dataset) : Names();
  if (const std::string problem = unmatched(dataset, "no_loss", contract.no_loss, names);
      !problem.empty())
    warn(problem);
  if (!contract.fields) {
    for (const PartKind kind : {PartKind::kImage, PartKind::kVideo, PartKind::kAudio,
                                PartKind::kText, PartKind::kSubtitles}) {
      if (dataset.count_of(kind) > 0) check_wanted(dataset, contract, kind);
    }
    return;
  }
  bool has_media = false;
  bool takes_media = false;
  for (const auto& [name, kind] : names) {
    const bool is_wanted = media::matches(*contract.fields, name);
    if (is_wanted) check_wanted(dataset, contract, kind);
    has_media = has_media || is_media(kind);
    takes_media = takes_media || (is_wanted && is_media(kind));
  }
  const std::string problem = unmatched(dataset, "fields", *contract.fields, names);
  if (!problem.empty() && has_media && !takes_media) throw Error(Code::kInvalid, "{}", problem);
  if (!problem.empty()) warn(problem);
}

}  // namespace headrace
