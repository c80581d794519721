// The figures of a run log, and how those of several processes add up. Counts are doubles, so that
// no log can make a sum wrap.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/integers.h"

namespace headrace::report {

inline double share_of(double part, double whole) { return whole > 0 ? part / whole : 0; }

struct Quantiles {
  double p50 = 0;
  double p95 = 0;
  double p99 = 0;

  // Quantiles cannot be added, so several processes have the worst one's.
  void raise_to(const Quantiles& other);
};

struct Fetches {
  double count = 0;
  double seconds = 0;

  double mean() const { return share_of(seconds, count); }
  Fetches& operator+=(const Fetches& other);
  Fetches operator-(const Fetches& other) const;
};

struct Reads {
  Fetches fetches;
  Quantiles latency;
  double longest_seconds = 0;
  double requests = 0;
  double retries = 0;
  double hedges = 0;
  double throttled = 0;
  double server_errors = 0;
  double hit_bytes = 0;
  double fetched_bytes = 0;
  double fallbacks = 0;
  double failures = 0;

  Reads& operator+=(const Reads& other);
};

// What a `start` record says of a source's data.
struct SourceData {
  std::string store;  // Empty if it is local.
  double token_bytes = 0;
  double shards = 0;
  double tokens = 0;
  double documents = 0;
  bool has_epoch_limit = false;
};

struct SourceLog {
  SourceData data;
  double tokens = 0;
  double due_tokens = 0;  // By its weights.
  double epochs = 0;
  Reads reads;
  std::map<std::string, Fetches> slowest_files;
  std::string stuck_file;  // At a process's last line.
  double stuck_seconds = 0;
  std::vector<float> mean_fetches;  // Of each process that fetched.
};

struct Decoded {
  double images = 0;
  double videos = 0;
  double sounds = 0;
  double node_items = 0;
  double returned_items = 0;
  double thread_seconds = 0;  // Of the mean thread.

  double items() const { return images + videos + sounds; }
};

// Since the process began.
struct Consumed {
  // Weights are shares of this, and a source's `tokens` count it: tokens, or else samples.
  double drawn = 0;
  bool is_by_samples = false;
  Decoded decoded;
  double rows = 0;
  double tokens = 0;
  double padding = 0;
  double attention_cost = 0;
  double segments = 0;
  double over_long = 0;
  double repeats = 0;
  std::map<double, double> lengths;  // Segments, by the power of two that they are below.
  struct OfShape {
    double batches = 0;
    double tokens = 0;
  };
  std::map<std::pair<double, double>, OfShape> shapes;  // By length and rows.

  double fill() const { return share_of(tokens, tokens + padding); }
  Consumed& operator+=(const Consumed& other);
};

struct Timing {
  double seconds = 0;
  double stall_seconds = 0;
  double start_seconds = 0;
  double step_jitter = 0;
  Quantiles step;
  Quantiles ready;

  double stall_ratio() const { return share_of(stall_seconds, seconds); }
  Timing& operator+=(const Timing& other);
};

// The running totals at one time.
struct Moment {
  double time = 0;
  double seconds = 0;
  double stall_seconds = 0;
  double tokens = 0;
  double padding = 0;
};

struct Incident {
  uint64_t rank = 0;
  uint64_t step = 0;
  std::string source;  // Of masked damage, or of a sample that was replaced.
  std::string problem;
  uint64_t count = 1;  // Of those like it.
};

// The first of each kind is kept, up to a hundred kinds, and all are counted.
struct Incidents {
  uint64_t count = 0;
  std::map<std::string, Incident> by_kind;

  void add(const std::string& kind, Incident incident);
  Incidents& operator+=(const Incidents& other);
};

}  // namespace headrace::report
