#include "support/plans.h"

#include <algorithm>
#include <cmath>

#include "plan/bucket_lengths.h"

namespace headrace {

FakeLengths::FakeLengths(const std::vector<uint32_t>& pattern, uint64_t repeats)
    : starts_{0}, repeats_(repeats) {
  for (const uint32_t length : pattern) starts_.push_back(starts_.back() + length);
}

uint64_t FakeLengths::start_of(uint64_t document) const {
  const uint64_t period = starts_.size() - 1;
  return (document / period * starts_.back()) + starts_[document % period];
}

DocumentStarts FakeLengths::of_documents(Interval documents) const {
  DocumentStarts result{.first_document = documents.begin};
  for (uint64_t i = documents.begin; i <= documents.end; ++i) result.starts.push_back(start_of(i));
  return result;
}

DocumentStarts FakeLengths::covering(Interval tokens) const {
  const auto document_at = [this](uint64_t token) {
    const auto after = std::ranges::upper_bound(starts_, token % starts_.back());
    return (token / starts_.back() * (starts_.size() - 1)) + (after - starts_.begin() - 1);
  };
  return of_documents({document_at(tokens.begin), document_at(tokens.end - 1) + 1});
}

std::vector<uint32_t> web_lengths(size_t count, uint64_t seed) {
  Dice dice(seed);
  std::vector<uint32_t> lengths(count);
  for (uint32_t& length : lengths) {
    double normal = -6;
    for (int i = 0; i < 12; ++i) normal += static_cast<double>(dice.between(0, 9999)) / 9999;
    length = 2 + static_cast<uint32_t>(450 * std::exp(1.1 * normal));
  }
  return lengths;
}

void FakeCorpus::add(const std::string& name, const std::vector<uint32_t>& pattern,
                     uint64_t repeats) {
  sources[name] = std::make_shared<FakeLengths>(pattern, repeats);
}

Run FakeCorpus::start(const Shuffle& shuffle, const Curriculum& curriculum) const {
  std::map<std::string, SourceFacts> facts;
  for (const auto& entry : curriculum.sources) {
    const FakeLengths& lengths = *sources.at(entry.first);
    facts[entry.first] = {
        .documents = lengths.documents(), .tokens = lengths.tokens(), .content = entry.first};
  }
  Run run = start_run({.shuffle = shuffle, .curriculum = curriculum}, facts);
  if (shuffle.packing == Packing::kBucket && run.bucket_lengths.empty()) {
    run.bucket_lengths = choose_bucket_lengths(run, lengths_of(run));
  }
  return run;
}

std::unique_ptr<Plan> FakeCorpus::plan(const Run& run) const {
  return std::make_unique<Plan>(run, lengths_of(run));
}

std::vector<std::shared_ptr<const Lengths>> FakeCorpus::lengths_of(const Run& run) const {
  std::vector<std::shared_ptr<const Lengths>> lengths;
  lengths.reserve(run.sources.size());
  for (const auto& source : run.sources) lengths.push_back(sources.at(source.first));
  return lengths;
}

PlanReader::PlanReader(const FakeCorpus& corpus, const Run& run)
    : corpus_(corpus), plan_(corpus.plan(run)) {
  for (const auto& source : run.sources) names_.push_back(source.first);
}

std::vector<ReadRow> PlanReader::read(uint64_t step, Interval slots) {
  std::vector<ReadRow> result;
  for (const PlannedRow& row : plan_->rows(step, slots)) {
    if (!row.layout) {
      result.emplace_back();
      continue;
    }
    const std::string& name = names_[row.source];
    const auto [entry, added] =
        windows_.try_emplace({row.source, row.era, row.epoch(), row.position.window});
    if (added) entry->second = row.window().pack(*corpus_.sources.at(name));
    const auto pieces = entry->second[row.position.row];
    result.push_back({name, row.epoch(), {pieces.begin(), pieces.end()}});
  }
  return result;
}

}  // namespace headrace
