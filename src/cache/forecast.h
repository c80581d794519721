// How running jobs tell the cache when they will next use its pages.
//
// Each job keeps a file in the cache's folder, locked for as long as it lives, and whichever
// process evicts reads them all. A forecast is advice: wrong or late, it costs hits and nothing
// else.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "cache/page.h"
#include "cache/shared_file.h"

namespace headrace {

// Times are in the job's own steps.
struct Use {
  uint64_t name = 0;  // See `object_name`.
  Interval pages;
  uint64_t first_step = 0;
  uint64_t end_step = 0;
};

inline constexpr float kBeyondSight = 1e30F;

struct JobClock {
  // A use is over when `fetched_step` passes its first step: the job has the bytes. But for a job
  // that keeps coming back to the cache, `reading_step` must reach its end.
  uint64_t fetched_step = 0;
  uint64_t reading_step = kNever;
  double steps_per_second = 1;
};

// One job's. The clock and the uses may each be set by one thread at a time. Failures throw.
class Forecast {
 public:
  explicit Forecast(const std::string& folder);
  ~Forecast();
  Forecast(const Forecast&) = delete;
  Forecast& operator=(const Forecast&) = delete;

  void set_clock(const JobClock& clock) const;
  void set_uses(const std::vector<Use>& uses) const;

 private:
  SharedFile file_;
};

// Those of all running jobs. Not thread-safe.
class Forecasts {
 public:
  explicit Forecasts(std::string folder) : folder_(std::move(folder)) {}

  // Reads what has changed, and removes the files of dead jobs.
  void refresh();

  // Lowers each of `seconds` to the time until any job next uses that page, from `first_page` on;
  // or to kBeyondSight if it uses only other pages of the object.
  void lower_to_next_use(uint64_t name, uint64_t first_page, std::span<float> seconds) const;

 private:
  struct Job {
    JobClock clock;
    uint64_t checksum = 0;
    std::vector<Use> uses;
  };

  static void read(const SharedFile& file, Job& job);

  std::string folder_;
  std::map<std::string, Job> jobs_;
};

// How many running jobs have one.
size_t count_forecasts(const std::string& folder);

}  // namespace headrace
