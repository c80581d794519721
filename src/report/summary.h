// A whole run log, added up by source, rank and host.
#pragma once

#include <set>
#include <tuple>

#include "base/process.h"
#include "report/log_file.h"
#include "store/place.h"

namespace headrace::report {

struct RankSummary {
  std::set<std::string> hosts;
  uint64_t step = 0;
  double latest_start = 0;
  double unanswered_seconds = 0;  // If its latest process has had no batch.
  double tokens = 0;
  double padding = 0;
  double attention_cost = 0;
  Timing timing;
  Fetches fetches;
};

struct CacheSummary {
  std::string dir;
  double capacity_bytes = 0;
  double memory_bytes = 0;  // Of the host's processes.
  double fallbacks = 0;
  double fetched_bytes = 0;
  std::map<std::string, double> tokens;  // That its processes took, by source.
};

struct History {
  bool is_peer = false;
  double began = 0;
  std::vector<Moment> moments;
};

// Tensor- and context-parallel peers take the same rows. Their waits and reads are all counted, and
// their tokens once. Steps that a restart takes again are counted again.
class Summary {
 public:
  void add(ProcessLog process);

  // Of the latest start's world.
  uint64_t missing_ranks() const;
  // From the first start to the last line.
  double seconds() const { return last_time - first_time; }
  double tokens_per_second() const;

  uint64_t processes = 0;
  uint64_t world_size = 0;
  double first_time = 0;
  double last_time = 0;
  double loss_tokens = 0;
  Consumed consumed;
  Timing timing;
  std::map<std::string, SourceLog> sources;
  std::map<uint64_t, RankSummary> ranks;
  std::map<std::string, CacheSummary> caches;  // By host.
  std::vector<Method> methods;                 // Those that differ, the earliest first.
  std::vector<History> histories;
  Incidents damage;
  Incidents replaced;
  Incidents fatal_damage;
  Incidents errors;
  std::vector<std::string> notes;  // What could not be read.

 private:
  struct Stint {
    double began = 0;
    double ended = 0;
    std::set<uint64_t> context_ranks;
  };

  // Whether the process is the first with its rows, and the first with its slice of them.
  std::pair<bool, bool> place_among_peers(const ProcessLog& process);
  void add_sources(const ProcessLog& process, bool counts_tokens);
  void add_method(Method method);

  double latest_start_ = 0;
  // By digest, first step, world size and rank.
  std::map<std::tuple<std::string, uint64_t, uint64_t, uint64_t>, std::vector<Stint>> stints_;
};

// `place` is a folder of logs, one log, or a pattern.
Summary summarize(const Place& place, const Progress& progress);

// Running totals become figures for equal stretches of the run's time.
struct Timeline {
  struct Bin {
    double rank_seconds = 0;  // 0 if nothing ran.
    double stall_ratio = 0;
    double worst_stall_ratio = 0;
    double tokens = 0;
    double padding = 0;
  };
  double bin_seconds = 0;
  std::vector<Bin> bins;
};

Timeline timeline_of(const Summary& summary);

}  // namespace headrace::report
