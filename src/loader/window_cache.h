// Keeps open the window that each lane is reading in each source, and no others.
#pragma once

#include <map>
#include <memory>

#include "loader/batch.h"

namespace headrace {

// Not thread-safe: rows are looked up in order, as they are planned.
class WindowCache {
 public:
  WindowCache(std::vector<std::shared_ptr<const Source>> sources, uint64_t memory_bytes);

  std::shared_ptr<OpenWindow> window_of(const PlannedRow& row);
  StepToRead open(const PlannedStep& step);
  const WindowMemory& memory() const { return *memory_; }

 private:
  struct Shared {
    std::shared_ptr<OpenWindow> window;
    uint32_t lanes = 0;
  };

  struct Cursor {
    std::map<WindowId, Shared>::iterator window;
    uint64_t last_use = 0;
  };

  void leave(const Cursor& cursor);
  void evict();

  std::vector<std::shared_ptr<const Source>> sources_;
  std::shared_ptr<WindowMemory> memory_;
  std::map<WindowId, Shared> windows_;
  std::map<uint64_t, Cursor> cursors_;  // By a scrambling of source and lane.
  uint64_t uses_ = 0;
};

}  // namespace headrace
