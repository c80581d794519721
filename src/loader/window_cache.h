// Keeps open the window that each lane is reading in each source, and no others.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>

#include "loader/open_window.h"

namespace headrace {

// Not thread-safe: rows are looked up in order, as they are planned.
class WindowCache {
 public:
  WindowCache(std::vector<std::shared_ptr<const Source>> sources, uint64_t memory_bytes);

  std::shared_ptr<OpenWindow> window_of(const PlannedRow& row);

 private:
  // Source, era, epoch and window.
  using WindowId = std::tuple<uint32_t, uint32_t, uint64_t, uint64_t>;

  struct Shared {
    std::shared_ptr<OpenWindow> window;
    uint32_t lanes = 0;
  };

  struct Cursor {
    uint64_t key = 0;  // Source and lane.
    std::map<WindowId, Shared>::iterator window;
    uint64_t last_use = 0;
  };

  void leave(const Cursor& cursor);
  void evict();

  std::vector<std::shared_ptr<const Source>> sources_;
  std::shared_ptr<WindowMemory> memory_;
  std::map<WindowId, Shared> windows_;
  std::list<Cursor> cursors_;  // The one used longest ago is first.
  std::unordered_map<uint64_t, std::list<Cursor>::iterator> cursor_of_;
  uint64_t uses_ = 0;
};

}  // namespace headrace
