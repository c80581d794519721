// Checks batches against their datasets, token by token, by none of the code that built them.
#pragma once

#include <map>

#include "loader/explain.h"

namespace headrace {

// The first problem that each check has met.
using Problems = std::map<std::string, std::string>;

class BatchChecker {
 public:
  // Keeps references to both.
  BatchChecker(Explainer& run, Problems& problems);

  // For "tokens", "masks", "labels" and "positions".
  void check_values(const Batch& batch, bool is_shifted);
  // For "documents". It remembers the tokens that it has seen.
  void check_documents(const Batch& batch);

 private:
  struct Expected {
    std::vector<int64_t> ids;
    std::vector<uint8_t> is_label;
    std::vector<int32_t> boundaries;
  };

  void expect_sample(const Batch& batch, const Segment& segment, const PlacedSample& placed,
                     Expected& expected) const;
  Expected expect(const Batch& batch);
  void fail(const char* check, const Batch& batch, uint64_t at, std::string_view problem);

  Explainer& run_;
  Problems& problems_;
  int64_t pad_id_;
  // By source, epoch, document and first token: the end.
  std::map<std::tuple<uint32_t, uint64_t, uint64_t, uint32_t>, uint32_t> seen_;
};

}  // namespace headrace
