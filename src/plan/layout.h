// Numbers the rows of one epoch of one source, window after window, at one row length.
// Layouts and windows are immutable, so any thread may use them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "plan/geometry.h"

namespace headrace {

// All that is needed to pack one window.
struct Window {
  // One packing of the window. After a change of row length there is a second, of the rows that the
  // first had left unread, and so on.
  struct Pass {
    uint32_t seq_len = 0;
    uint64_t rows = 0;
    std::vector<Interval> unread;  // Empty in the last pass.
  };

  Geometry geometry;
  uint64_t index = 0;
  std::vector<Pass> passes;

  // What the last pass packs, in the source's order.
  std::vector<Piece> pieces(const Lengths& lengths) const;
  PackedRows pack(std::vector<Piece> last_pieces) const;
};

// The rows that `whole` packing needs for an untouched window.
using CountRows = std::function<uint64_t(const Geometry&, uint64_t window, uint32_t seq_len)>;

class Layout {
 public:
  struct Position {
    uint64_t window = 0;
    uint64_t row = 0;  // In the window.
    size_t group = 0;
  };

  // A whole epoch.
  Layout(const Geometry& geometry, const CountRows& count_rows);

  // The `unread` rows of `before`, sorted, packed again at `seq_len`.
  Layout(const Layout& before, const std::vector<Interval>& unread, uint32_t seq_len,
         const CountRows& count_rows, const Lengths& lengths);

  const Geometry& geometry() const { return geometry_; }
  uint64_t rows() const { return groups_.empty() ? 0 : groups_.back().rows().end; }

  Position locate(uint64_t row) const;
  Window window_at(const Position& position) const;
  uint64_t rows_of_window_at(const Position& position) const {
    return groups_[position.group].rows_each;
  }

  // The first row of a window, if any of it is left.
  std::optional<uint64_t> first_row_of(uint64_t window) const;

 private:
  // Consecutive windows with equal numbers of rows.
  struct Group {
    uint64_t first_row = 0;
    Interval windows;
    uint64_t rows_each = 0;
    std::vector<Window::Pass> earlier_passes;  // Only for a group of one.

    Interval rows() const { return {first_row, first_row + (windows.size() * rows_each)}; }
  };

  void add(Interval windows, uint64_t rows_each, std::vector<Window::Pass> earlier_passes = {});
  void add_untouched(Interval windows, const CountRows& count_rows);
  void add_leftover(Window window, std::vector<Interval> unread, const Lengths& lengths);

  Geometry geometry_;
  uint32_t seq_len_;
  std::vector<Group> groups_;
};

}  // namespace headrace
