// Runs over made-up lengths, and a plain reading of their batches.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "plan/plan.h"
#include "support/dice.h"

namespace headrace {

// `pattern` repeated `repeats` times, so that a huge source costs no memory.
class FakeLengths final : public Lengths {
 public:
  explicit FakeLengths(const std::vector<uint32_t>& pattern, uint64_t repeats = 1);

  uint64_t documents() const { return (starts_.size() - 1) * repeats_; }
  uint64_t tokens() const { return starts_.back() * repeats_; }
  uint64_t start_of(uint64_t document) const;
  uint64_t length_of(uint64_t document) const {
    return start_of(document + 1) - start_of(document);
  }

  DocumentStarts of_documents(Interval documents) const override;
  DocumentStarts covering(Interval tokens) const override;

 private:
  std::vector<uint64_t> starts_;
  uint64_t repeats_;
};

// Log-normal, with a median of 450 and a long tail.
std::vector<uint32_t> web_lengths(size_t count, uint64_t seed);

struct ReadRow {
  std::string source;  // Empty for an empty row.
  uint64_t epoch = 0;
  std::vector<Piece> pieces;

  bool operator==(const ReadRow&) const = default;
};

struct FakeCorpus {
  void add(const std::string& name, const std::vector<uint32_t>& pattern, uint64_t repeats = 1);
  Run start(const Shuffle& shuffle, const Curriculum& curriculum) const;
  std::unique_ptr<Plan> plan(const Run& run) const;
  std::vector<std::shared_ptr<const Lengths>> lengths_of(const Run& run) const;

  std::map<std::string, std::shared_ptr<const FakeLengths>> sources;
};

class PlanReader {
 public:
  PlanReader(const FakeCorpus& corpus, const Run& run);

  Plan& plan() { return *plan_; }
  std::vector<ReadRow> read(uint64_t step, Interval slots);
  std::vector<ReadRow> read(uint64_t step) { return read(step, {0, plan_->shape(step).batch}); }

 private:
  const FakeCorpus& corpus_;
  std::vector<std::string> names_;
  std::unique_ptr<Plan> plan_;
  std::map<std::tuple<uint32_t, uint32_t, uint64_t, uint64_t>, PackedRows> windows_;
};

}  // namespace headrace
