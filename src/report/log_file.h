// Reads one process's file of a run log. docs/formats.md has the records.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "report/figures.h"
#include "store/store.h"

namespace headrace::report {

inline constexpr uint64_t kLongestLogLine = 64 * kMiB;

struct Method {
  std::string digest;
  std::string identity;  // Of the whole record, but for where its files lie.
  uint64_t first_step = 0;
  double time = 0;
  Field record;
};

struct ProcessLog {
  uint64_t rank = 0;
  uint64_t world_size = 0;
  uint64_t context_rank = 0;
  std::string host;
  double memory_bytes = 0;
  std::string cache_dir;
  double cache_bytes = 0;
  std::vector<Method> methods;  // One for each `start`.

  uint64_t step = 0;
  double last_time = 0;
  double loss_tokens = 0;
  Consumed consumed;
  Timing timing;
  std::map<std::string, SourceLog> sources;
  std::vector<Moment> moments;  // Some hundreds at most.
  Incidents damage;             // Masked, by file.
  Incidents replaced;
  Incidents fatal_damage;  // By file.
  Incidents errors;        // By their text, fatal damage included.
};

// Lines that cannot be read, as a killed process leaves, are passed over with one of `notes`. So is
// a file with no `start`. Throws for a newer release's, and for UTF-16.
std::optional<ProcessLog> read_process_log(const Reader& file, std::vector<std::string>& notes);

}  // namespace headrace::report
