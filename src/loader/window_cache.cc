#include "loader/window_cache.h"

namespace headrace {

WindowCache::WindowCache(std::vector<std::shared_ptr<const Source>> sources, uint64_t memory_bytes)
    : sources_(std::move(sources)), memory_(std::make_shared<WindowMemory>(memory_bytes)) {}

void WindowCache::leave(const Cursor& cursor) {
  if (--cursor.window->second.lanes == 0) windows_.erase(cursor.window);
}

// A window's size is known only once it is packed, so memory is won back a little with each row.
// Lanes take turns, so the cursor used longest ago is the next one needed: the victim is random.
// Cursors of retired sources and vanished lanes go too, when they have long been idle.
void WindowCache::evict() {
  const uint64_t long_idle = 65'536 + (64 * cursors_.size());
  for (uint64_t attempt = 0; attempt < 2 && !cursors_.empty(); ++attempt) {
    auto victim = cursors_.lower_bound(mix(attempt + 1, uses_));
    if (victim == cursors_.end()) victim = cursors_.begin();
    const bool has_room = memory_->used_bytes() <= memory_->limit_bytes;
    if (has_room && uses_ - victim->second.last_use < long_idle) return;
    leave(victim->second);
    cursors_.erase(victim);
  }
}

std::shared_ptr<OpenWindow> WindowCache::window_of(const PlannedRow& row) {
  evict();
  const WindowId id = row.window_id();
  const auto [entry, is_new] =
      cursors_.try_emplace(mix(0, (uint64_t{row.source} << 32U) | row.lane));
  Cursor& cursor = entry->second;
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

StepToRead WindowCache::open(const PlannedStep& step) {
  StepToRead result{.step = step.step, .seq_len = step.seq_len, .balancing = step.balancing};
  result.rows.reserve(step.rows.size());
  for (const PlannedRow& row : step.rows) {
    result.rows.push_back(row.layout
                              ? RowToRead{window_of(row), row.position.row, row.epoch(), row.source}
                              : RowToRead{});
  }
  return result;
}

}  // namespace headrace
