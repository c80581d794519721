// Threads for many owners' work, of which no owner can take all.
#pragma once

#include <deque>
#include <string>

#include "base/workers.h"

namespace headrace {

// Thread-safe. Dropping it is like dropping Workers.
class FairWorkers {
 public:
  FairWorkers(unsigned most_threads, unsigned most_of_owner)
      : most_of_owner_(most_of_owner), workers_(most_threads) {}

  // An owner's tasks start in order. They must not throw.
  void post(const std::string& owner, std::function<void()> task);
  // Those that have not finished.
  size_t count_of(const std::string& owner);

 private:
  struct Line {
    unsigned started = 0;
    std::deque<std::function<void()>> waiting;
  };

  void start(const std::string& owner, std::function<void()> task);

  unsigned most_of_owner_;
  std::mutex mutex_;
  std::map<std::string, Line> lines_;
  Workers workers_;
};

}  // namespace headrace
