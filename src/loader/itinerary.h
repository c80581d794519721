// Which stretches of its remote sources a run will read, and at which steps.
//
// It follows a plan of its own. A lane stays in a window for hundreds of rows, so it looks at only
// a sample of the steps.
#pragma once

#include <list>

#include "loader/sources.h"

namespace headrace {

// One lane's stay in one window.
struct Visit {
  uint32_t source = 0;
  WindowId window;
  uint64_t first_step = 0;
  uint64_t end_step = kNever;  // Until the lane is seen elsewhere.
  uint64_t last_seen_step = 0;
  uint64_t bytes = 0;
  std::vector<Dataset::Extent> extents;
  std::vector<StoredRange> ranges;  // Of media, in their place.
  uint64_t number = 0;              // Counted from the itinerary's first.
};

// Belongs to one thread.
class Itinerary {
 public:
  // Sources that are `left_out`, by number, are not opened for it.
  Itinerary(Run run, std::vector<std::shared_ptr<const Source>> sources, Ranks ranks,
            Interval steps, std::set<uint32_t> left_out = {});

  // Forgets what is over at `step`, and looks a little further if less than `horizon_bytes` lie
  // ahead. Returns how many visits it has added.
  size_t advance(uint64_t step, uint64_t horizon_bytes);

  // In the order of their first steps.
  const std::list<Visit>& visits() const { return visits_; }
  const Source& source(const Visit& visit) const { return *sources_[visit.source]; }
  bool has_media() const { return !media_windows_.empty(); }
  bool has_ended() const { return steps_.size() == 0; }
  // Whether `advance` has no more to add, until the run moves.
  bool is_at_horizon() const { return is_at_horizon_; }

 private:
  void drop_past_visits(uint64_t now);
  void note(const PlannedRow& row, uint64_t step);
  void note_media(const PlannedRow& row, uint64_t step);

  Run run_;
  std::vector<std::shared_ptr<const Source>> sources_;
  Ranks ranks_;
  Interval steps_;  // Those not yet looked at.
  std::set<uint32_t> left_out_;
  std::unique_ptr<Plan> plan_;
  std::list<Visit> visits_;
  std::map<std::pair<uint32_t, uint32_t>, Visit*> open_visits_;  // By source and lane.
  std::map<WindowId, Visit*> media_windows_;  // Each with its first visit, which stands for all.
  uint64_t ahead_bytes_ = 0;
  uint64_t noted_ = 0;
  bool is_at_horizon_ = false;
};

}  // namespace headrace
