// Fetches what a rank's next steps read from remote sources, and nothing else.
//
// A window that the rank will read much of is fetched whole: into memory, or else into the host
// cache. Of any other, only the rank's rows are, until it proves to be read slowly but surely. It
// keeps ahead by three times what the rank consumes while a slow window arrives, as far as memory
// and the cache have room.
#pragma once

#include <deque>

#include "loader/fetches.h"
#include "loader/forecaster.h"
#include "loader/survey.h"
#include "loader/window_cache.h"

namespace headrace {

class Prefetcher {
 public:
  // Keeps references to `sources` and `windows`, and uses them only in `next`.
  Prefetcher(PlanStep plan, uint64_t first_step,
             const std::vector<std::shared_ptr<const Source>>& sources, WindowCache& windows,
             std::shared_ptr<HostCache> cache, std::unique_ptr<Forecaster> forecaster);

  // The next step, whose bytes may still be on their way. None at the end of the run. One thread
  // calls it at a time.
  std::optional<StepToRead> next();

  // These are thread-safe. See Fetches::wait_for.
  void wait_for(uint64_t step) { fetches_.wait_for(step); }
  uint64_t fetched_step() const { return fetches_.fetched_step(); }
  bool has_fetched(uint64_t step) const { return step < fetches_.fetched_step(); }

 private:
  // About what is fetched for a step.
  struct Cost {
    uint64_t bytes = 0;
    uint64_t small_bytes = 0;  // Those that wait in the cache's memory.

    uint64_t whole_bytes() const { return bytes - small_bytes; }
  };

  // The step whose fetches are being sent.
  struct Sending {
    StepToRead step;
    std::shared_ptr<Fetches::Ticket> ticket;
    Cost cost;
    size_t rows_sent = 0;
  };

  void take_stock();
  bool is_hurrying() const;
  bool wants_more() const;
  bool has_room_in_cache(uint64_t bytes) const;
  // These stop, with false or none, to wait for room.
  bool send_next();
  bool supply(const PlannedRow& planned, const RowToRead& row);
  std::optional<OpenWindow::Supply> choose_supply(const PlannedRow& planned,
                                                  const WindowCost& cost) const;

  const std::vector<std::shared_ptr<const Source>>& sources_;
  WindowCache& windows_;
  std::shared_ptr<HostCache> cache_;
  std::unique_ptr<Forecaster> forecaster_;
  Survey survey_;
  uint64_t first_step_;
  bool has_media_ = false;

  std::deque<std::pair<StepToRead, Cost>> ahead_;
  Cost ahead_cost_;
  uint64_t ahead_rows_ = 0;

  Clock::time_point stock_taken_at_;
  uint64_t taken_bytes_ = 0;  // Since then.
  double bytes_per_second_ = 0;
  double round_trip_seconds_ = 0;
  uint64_t cache_share_bytes_ = 0;

  Fetches fetches_;
  std::unique_ptr<Sending> sending_;
};

}  // namespace headrace
