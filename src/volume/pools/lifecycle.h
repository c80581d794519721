// Moves objects down by the volume's rules, and up for holds and heat. One that several files use
// goes no further than all of them may.
#pragma once

#include "volume/pools/repair.h"

namespace headrace::volume {

struct Shift {
  Id object = 0;
  uint64_t bytes = 0;
  std::string from;
  std::string to;
  std::string_view why;  // "rule", "full", "held" or "warm"
  std::string path;      // Of one file that uses it, if that is known.
};

struct LifecycleOptions {
  bool is_dry_run = false;
  bool only_recalls = false;  // What is held.
  uint64_t bytes_per_second = 0;
  // For each that it has made, or would make.
  std::function<void(const Shift&)> report;
  // Whether holds may have come since it last asked.
  std::function<bool()> has_news;
};

Tended run_lifecycle(Volume& volume, const Mender& mender, const LifecycleOptions& options);

}  // namespace headrace::volume
