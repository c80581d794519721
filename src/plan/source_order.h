// The order of one source: from the rows of the run that draw it to the rows of its windows.
//
// An epoch is the source's next R draws, R being the rows of its layout. An era is a stretch of the
// run with one treatment; an epoch that is open when an era ends goes on with a new layout.
#pragma once

#include <memory>
#include <optional>

#include "plan/lanes.h"
#include "plan/order.h"

namespace headrace {

// Not thread-safe. Going forward is cheap; going back replays the epoch's spans.
class SourceOrder {
 public:
  // `changes` are the first stage, and those in which any treatment changes. Keeps references to
  // the others.
  SourceOrder(Epochs& epochs, const std::vector<const Stage*>& changes, Mixture& mixture);

  // `run_row` is in `span`, and a draw of this source.
  PlannedRow row(const Span& span, uint64_t run_row);

  // See Mixture::DrawLimit.
  uint64_t draw_limit(uint64_t epochs, uint64_t run_row);

  // The epochs that `draws` make, which are all the draws up to `run_row`.
  double epochs_after(uint64_t draws, uint64_t run_row);

  // The rows of the run that hold some of `document`, in the epochs below `epochs` and the spans
  // that start before `end_row`.
  std::vector<uint64_t> rows_with(uint64_t document, uint64_t epochs, uint64_t end_row);

 private:
  struct Era {
    uint64_t first_row = 0;
    const Stage* stage = nullptr;
    std::shared_ptr<const Treatment> treatment;  // Once it is needed.
  };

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
  const std::shared_ptr<const Treatment>& treatment_of(uint32_t era);
  uint64_t rows_in_epoch(uint32_t era) { return epochs_.size(*treatment_of(era)).all_rows(); }
  const EraStart& era_start(uint32_t era);
  void start_next_era();
  Epoch find_epoch(uint32_t era, uint64_t draw);
  void open(Epoch& epoch);
  Epoch& move_to(uint32_t era, uint64_t draw);

  Epochs& epochs_;
  uint32_t source_;
  Mixture& mixture_;

  std::vector<Era> eras_;
  std::vector<EraStart> era_starts_{1};
  std::optional<Epoch> current_;
};

}  // namespace headrace
