// Tells the host cache when one rank will next use each block, several cachefuls ahead.
//
// A thread follows a plan of its own. A lane stays in a window for hundreds of rows, so it looks at
// only a sample of the steps.
#pragma once

#include <deque>
#include <list>
#include <thread>

#include "loader/sources.h"

namespace headrace {

class Forecaster {
 public:
  Forecaster(Run run, std::vector<std::shared_ptr<const Source>> sources, Ranks ranks,
             Interval steps, std::shared_ptr<HostCache> cache);

  // Where the rank is; see JobClock. One thread may call it at a time.
  void set_steps(uint64_t fetched_step, uint64_t taken_step, bool relies_on_cache);

 private:
  // One lane's stay in one window.
  struct Visit {
    WindowId window;
    uint64_t first_step = 0;
    uint64_t end_step = kNever;  // Until the lane is seen elsewhere.
    uint64_t last_seen_step = 0;
    uint64_t bytes = 0;
    std::vector<std::pair<uint64_t, Interval>> pages;  // By object.
  };

  void run(const std::stop_token& stop);
  bool announce();
  void measure_pace();
  void drop_past_visits();
  void look_further(uint64_t horizon_bytes);
  void note(const PlannedRow& row, uint64_t step);
  void publish();

  Run run_;
  std::vector<std::shared_ptr<const Source>> sources_;
  Ranks ranks_;
  Interval steps_;  // Those not yet looked at.
  std::shared_ptr<HostCache> cache_;
  std::unique_ptr<Forecast> owned_forecast_;  // Null until the disk has worked.
  std::atomic<const Forecast*> forecast_{nullptr};

  std::atomic<uint64_t> taken_step_;
  std::atomic<double> steps_per_second_{1};
  JobClock published_;
  Clock::time_point published_at_;

  // The thread's own.
  std::unique_ptr<Plan> plan_;
  std::deque<std::pair<Clock::time_point, uint64_t>> progress_;
  std::list<Visit> visits_;
  std::map<std::pair<uint32_t, uint32_t>, Visit*> open_visits_;  // By source and lane.
  uint64_t ahead_bytes_ = 0;
  uint64_t unpublished_visits_ = 0;

  std::jthread thread_;
};

}  // namespace headrace
