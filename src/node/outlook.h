// When the runs that have told their plans will next use this node's blocks.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "intent/intent.h"

namespace headrace::node {

// Thread-safe.
class Outlook {
 public:
  struct Use {
    uint64_t name = 0;
    uint64_t index = 0;
    uint64_t step = 0;

    auto operator<=>(const Use&) const = default;
  };

  // `run` is any address that stands for the run.
  void set_uses(const void* run, std::vector<Use> uses);
  void set_pace(const void* run, RunPace pace);
  void remove(const void* run);

  // Over all runs; see BlockCacheOptions::next_use.
  float seconds_until(uint64_t name, uint64_t index) const;
  static float seconds_until(uint64_t step, RunPace pace);

 private:
  struct Run {
    RunPace pace;
    std::vector<Use> uses;  // Sorted.
  };

  mutable std::mutex mutex_;
  std::map<const void*, Run> runs_;
};

}  // namespace headrace::node
