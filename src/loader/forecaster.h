// Tells the host cache when one rank will next use each block, several cachefuls ahead.
#pragma once

#include <deque>
#include <thread>

#include "loader/itinerary.h"

namespace headrace {

class Forecaster {
 public:
  Forecaster(Run run, std::vector<std::shared_ptr<const Source>> sources, Ranks ranks,
             Interval steps, std::shared_ptr<HostCache> cache);

  // Where the rank is; see JobClock. One thread may call it at a time.
  void set_steps(uint64_t fetched_step, uint64_t taken_step, bool relies_on_cache);

 private:
  void run(const std::stop_token& stop);
  bool announce();
  void measure_pace();
  void publish();

  std::shared_ptr<HostCache> cache_;
  std::unique_ptr<Forecast> owned_forecast_;  // Null until the disk has worked.
  std::atomic<const Forecast*> forecast_{nullptr};

  std::atomic<uint64_t> taken_step_;
  std::atomic<double> steps_per_second_{1};
  JobClock published_;
  Clock::time_point published_at_;

  // The thread's own.
  Itinerary itinerary_;
  std::deque<std::pair<Clock::time_point, uint64_t>> progress_;
  uint64_t unpublished_visits_ = 0;

  std::jthread thread_;
};

}  // namespace headrace
