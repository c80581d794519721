// The order of a run's rows: which source, epoch and window each slot of each step reads.
#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "plan/epochs.h"

namespace headrace {

// Source, era, epoch and window.
using WindowId = std::tuple<uint32_t, uint32_t, uint64_t, uint64_t>;

// A row, before its window has been packed.
struct PlannedRow {
  std::shared_ptr<const Layout> layout;  // Null for an empty row.
  Layout::Position position;
  uint32_t source = 0;
  uint32_t era = 0;
  uint32_t lane = 0;  // A source's rows of one lane stay in one window for long.

  uint64_t epoch() const { return layout->geometry().epoch(); }
  Window window() const { return layout->window_at(position); }
  WindowId window_id() const { return {source, era, epoch(), position.window}; }
};

struct Slot {
  uint64_t step = 0;
  uint32_t slot = 0;

  auto operator<=>(const Slot&) const = default;
};

// Plan says what these do.
class Order {
 public:
  virtual ~Order() = default;

  virtual Shape shape(uint64_t step) = 0;
  virtual bool has_step(uint64_t step) = 0;
  virtual std::optional<uint64_t> steps() = 0;
  virtual std::vector<PlannedRow> rows(uint64_t step, Interval slots) = 0;
  virtual uint64_t draws_before(uint32_t source, uint64_t step) = 0;
  virtual double epochs_before(uint32_t source, uint64_t step) = 0;
  virtual std::vector<Slot> slots_with(uint32_t source, uint64_t document, uint64_t epochs,
                                       uint64_t end_step) = 0;
};

// These keep references to `stages` and `sources`. The second is for `bucket` packing.
std::unique_ptr<Order> make_mixed_order(const Run& run, const std::vector<Stage>& stages,
                                        std::vector<Epochs>& sources);
std::unique_ptr<Order> make_bucket_order(const Run& run, const std::vector<Stage>& stages,
                                         std::vector<Epochs>& sources);

}  // namespace headrace
