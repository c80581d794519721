// The order of one source: from the rows of the run that draw it to the rows of its windows.
//
// An epoch is the source's next R draws, R being the rows of its layout. An era is a stretch of the
// run with one row length; an epoch that is open when an era ends goes on with a new layout.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <tuple>

#include "plan/lanes.h"
#include "plan/layout.h"

namespace headrace {

// Source, era, epoch and window.
using WindowId = std::tuple<uint32_t, uint32_t, uint64_t, uint64_t>;

// A row, before its window has been packed.
struct PlannedRow {
  std::shared_ptr<const Layout> layout;  // Null for an empty row, after the run's end.
  Layout::Position position;
  uint32_t source = 0;
  uint32_t era = 0;
  uint32_t lane = 0;

  uint64_t epoch() const { return layout->geometry().epoch(); }
  Window window() const { return layout->window_at(position); }
  WindowId window_id() const { return {source, era, epoch(), position.window}; }
};

// Not thread-safe. Going forward is cheap; going back replays the epoch's spans.
class SourceOrder {
 public:
  struct Era {
    uint64_t first_row = 0;
    uint32_t seq_len = 0;
  };

  // Keeps references to all its arguments.
  SourceOrder(const Shuffle& shuffle, const std::string& name, const SourceFacts& facts,
              uint32_t source, const Lengths& lengths, const std::vector<Era>& eras,
              Mixture& mixture);

  // `run_row` is in `span`, and a draw of this source.
  PlannedRow row(const Span& span, uint64_t run_row);

  // See Mixture::DrawLimit.
  uint64_t draw_limit(uint64_t epochs, uint64_t run_row);

  uint64_t rows_in_epoch(uint32_t seq_len);

  // The epochs that `draws` make, which are all the draws up to `run_row`.
  double epochs_after(uint64_t draws, uint64_t run_row);

  // The rows of the run that hold some of `document`, in the epochs below `epochs` and the spans
  // that start before `end_row`.
  std::vector<uint64_t> rows_with(uint64_t document, uint64_t epochs, uint64_t end_row);

 private:
  struct EraStart {
    uint64_t draw = 0;
    uint64_t epoch = 0;
    std::shared_ptr<const Layout> rest;  // Of `epoch`, if it was open.
  };

  struct Epoch {
    uint32_t era = 0;
    uint64_t number = 0;
    Interval draws;  // Those in this era, if it lasts.
    std::shared_ptr<const Layout> layout;
    std::optional<Lanes> lanes;  // None if there is one window, which all lanes then share.
  };

  uint32_t era_of(uint64_t run_row) const;
  const EraStart& era_start(uint32_t era);
  void start_next_era();
  Epoch find_epoch(uint32_t era, uint64_t draw);
  void open(Epoch& epoch);
  Epoch& move_to(uint32_t era, uint64_t draw);
  CountRows counter();
  std::vector<uint64_t> layout_rows_with(const Layout& layout, uint64_t document) const;

  const Shuffle& shuffle_;
  const SourceFacts& facts_;
  uint32_t source_;
  uint64_t key_;
  const Lengths& lengths_;
  const std::vector<Era>& eras_;
  Mixture& mixture_;

  std::vector<EraStart> era_starts_{1};
  std::map<uint32_t, uint64_t> rows_in_epoch_;
  // For `whole` packing: each window's rows, by the geometry's row length and the packing's.
  std::map<std::pair<uint32_t, uint32_t>, std::vector<uint64_t>> window_rows_;
  std::optional<Epoch> current_;
};

}  // namespace headrace
