#include "loader/window_cache.h"

namespace headrace {

WindowCache::WindowCache(std::vector<std::shared_ptr<const Source>> sources, uint64_t memory_bytes)
    : sources_(std::move(sources)), memory_(std::make_shared<WindowMemory>(memory_bytes)) {}

void WindowCache::leave(const Cursor& cursor) {
  if (--cursor.window->second.lanes == 0) windows_.erase(cursor.window);
}

// A window's size is known only once it is packed, so memory is won back a little with each row.
// Cursors of retired sources and vanished lanes go too, when they have long been idle.
void WindowCache::evict() {
  const uint64_t long_idle = 65'536 + (64 * cursors_.size());
  for (int i = 0; i < 2 && !cursors_.empty(); ++i) {
    const Cursor& oldest = cursors_.front();
    if (memory_->packing_bytes <= memory_->half_bytes && uses_ - oldest.last_use < long_idle)
      return;
    leave(oldest);
    cursor_of_.erase(oldest.key);
    cursors_.pop_front();
  }
}

std::shared_ptr<OpenWindow> WindowCache::window_of(const PlannedRow& row) {
  evict();
  const WindowId id{row.source, row.era, row.epoch(), row.position.window};
  const uint64_t key = (uint64_t{row.source} << 32U) | row.lane;
  const auto [entry, is_new] = cursor_of_.try_emplace(key);
  if (is_new) {
    entry->second = cursors_.insert(cursors_.end(), {.key = key});
  } else {
    cursors_.splice(cursors_.end(), cursors_, entry->second);
  }
  Cursor& cursor = *entry->second;
  cursor.last_use = ++uses_;
  if (is_new || cursor.window->first != id) {
    if (!is_new) leave(cursor);
    cursor.window = windows_.try_emplace(id).first;
    Shared& shared = cursor.window->second;
    if (shared.lanes++ == 0) {
      shared.window = std::make_shared<OpenWindow>(row.window(), sources_[row.source], memory_);
    }
  }
  return cursor.window->second.window;
}

}  // namespace headrace
