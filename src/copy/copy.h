// Copies files and folders between any two places. docs/copying.md is the manual.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/process.h"
#include "store/place.h"

namespace headrace {

struct CopyOptions {
  bool recursive = false;
  bool dry_run = false;
  uint64_t bytes_per_second = 0;  // 0: no limit.
  uint64_t jobs = 16;             // Files at once.
  std::string cache_folder;       // A path, for the journal. Empty: none is kept.
};

// Called one at a time: `progress` on the caller's thread, the others on any. Each may be empty.
struct CopyEvents {
  Progress progress;  // The total grows while the sources are listed.
  std::function<void(const Place& source, const Place& destination)> copied;
  std::function<void(const Error&)> failed;
  std::function<void(const std::string&)> note;
};

struct CopySummary {
  uint64_t copied = 0;
  uint64_t skipped = 0;  // Already the same.
  uint64_t failed = 0;
  uint64_t ignored = 0;  // Pipes, sockets and devices.
  uint64_t bytes = 0;    // Of those copied.
};

// A file that fails is reported and counted, and the others go on. What would fail them all is
// thrown. After either, or a kill, the same call copies what is still missing.
CopySummary copy_places(const std::vector<std::string>& sources, const std::string& destination,
                        const Opener& opener, const CopyOptions& options, const CopyEvents& events);

}  // namespace headrace
