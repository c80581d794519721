// Counts the labels of a whole global batch, with no word to the other ranks.
#pragma once

#include "loader/sources.h"

namespace headrace {

// It reads the lengths and loss masks of every rank's windows, and no tokens. Not thread-safe.
class LossCounter {
 public:
  // With `ignores_damage`, a damaged mask masks nothing, and a damaged index counts as no labels.
  LossCounter(const Run& run, const std::vector<std::shared_ptr<const Source>>& sources,
              bool ignores_damage);

  uint64_t count(uint64_t step);

 private:
  std::unique_ptr<Plan> plan_;
  RowTotals totals_;
};

}  // namespace headrace
