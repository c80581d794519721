#include "base/fair_workers.h"

namespace headrace {

void FairWorkers::post(const std::string& owner, std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  Line& line = lines_[owner];
  if (line.started == most_of_owner_) {
    line.waiting.push_back(std::move(task));
  } else {
    ++line.started;
    start(owner, std::move(task));
  }
}

// NOLINTNEXTLINE(misc-no-recursion): each call is on a worker's own stack.
void FairWorkers::start(const std::string& owner, std::function<void()> task) {
  workers_.post(0, [this, owner, task = std::move(task)] {
    task();
    const std::lock_guard lock(mutex_);
    Line& line = lines_[owner];
    if (!line.waiting.empty()) {
      start(owner, std::move(line.waiting.front()));
      line.waiting.pop_front();
    } else if (--line.started == 0) {
      lines_.erase(owner);
    }
  });
}

size_t FairWorkers::count_of(const std::string& owner) {
  const std::lock_guard lock(mutex_);
  const auto found = lines_.find(owner);
  return found == lines_.end() ? 0 : found->second.started + found->second.waiting.size();
}

}  // namespace headrace
