// A sum over the pieces of each row, for rows of any rank. It packs windows, and reads no tokens.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "plan/order.h"

namespace headrace {

// Calls `job` with 0 to `count` - 1, in any order, perhaps on several threads.
using ForEach = std::function<void(size_t count, const std::function<void(size_t)>& job)>;
void one_by_one(size_t count, const std::function<void(size_t)>& job);

// Not thread-safe. It keeps 8 bytes for each row of the windows that it has lately met.
class RowTotals {
 public:
  // Gives a number for each row of a window of `source`. It must be thread-safe.
  using Measure = std::function<std::vector<uint64_t>(uint32_t source, const Window& window)>;

  RowTotals(Measure measure, ForEach for_each)
      : measure_(std::move(measure)), for_each_(std::move(for_each)) {}

  // 0 for an empty row.
  std::vector<uint64_t> of(std::span<const PlannedRow> rows);

 private:
  struct Entry {
    std::vector<uint64_t> totals;
    uint64_t last_use = 0;
  };

  void forget_oldest();

  Measure measure_;
  ForEach for_each_;
  std::map<WindowId, Entry> windows_;
  uint64_t bytes_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace headrace
