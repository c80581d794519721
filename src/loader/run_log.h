// One process's file in a run log: lines of JSON, appended. docs/formats.md has the records.
#pragma once

#include <mutex>
#include <string>

#include "base/json.h"
#include "store/local_file.h"

namespace headrace {

inline constexpr std::string_view kRunLogFormat = "headrace-run-log";
inline constexpr uint64_t kRunLogVersion = 1;

// Thread-safe.
class RunLog {
 public:
  // Makes a new file in `folder`, an absolute path.
  RunLog(const std::string& folder, uint32_t rank);

  // Adds the `kind` and the time. Returns the line's size. A disk that fails costs the line and one
  // warning, and never the run.
  size_t write(std::string_view kind, Json record);
  // The rest mean nothing without this one, so it is tried again before each until it is written.
  void write_start(Json record);

 private:
  bool append(std::string_view line);

  std::string path_;
  Descriptor file_;
  std::mutex mutex_;
  std::string unwritten_start_;
  bool is_torn_ = false;  // The last line was not finished.
  bool has_warned_ = false;
};

}  // namespace headrace
