#include "plan/layout.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr uint64_t kFewRows = 4;

PackedRows pack_pass(const Window& window, size_t pass, std::vector<Piece> pieces) {
  const uint64_t key = mix(mix(derive(window.geometry.epoch_key(), "window"), window.index), pass);
  return pack(std::move(pieces), window.geometry.packing(), window.passes[pass].seq_len,
              window.passes[pass].rows, key);
}

// Pieces that the old row length had cut apart are joined again.
std::vector<Piece> unread_pieces(const PackedRows& rows, const std::vector<Interval>& unread) {
  std::vector<Piece> pieces;
  for (const Interval& interval : unread) {
    for (uint64_t row = interval.begin; row < interval.end; ++row) {
      pieces.insert(pieces.end(), rows[row].begin(), rows[row].end());
    }
  }
  std::ranges::sort(pieces, {}, &Piece::position);
  std::vector<Piece> joined;
  for (const Piece& piece : pieces) {
    if (!joined.empty() && joined.back().document == piece.document &&
        joined.back().position + joined.back().length == piece.position) {
      joined.back().length += piece.length;
    } else {
      joined.push_back(piece);
    }
  }
  return joined;
}

}  // namespace

std::vector<Piece> Window::pieces(const Lengths& lengths) const {
  std::vector<Piece> result = geometry.pieces(index, lengths);
  for (size_t pass = 0; pass + 1 < passes.size(); ++pass) {
    result = unread_pieces(pack_pass(*this, pass, std::move(result)), passes[pass].unread);
  }
  return result;
}

PackedRows Window::pack(std::vector<Piece> last_pieces) const {
  return pack_pass(*this, passes.size() - 1, std::move(last_pieces));
}

Layout::Layout(const Geometry& geometry, const CountRows& count_rows)
    : geometry_(geometry), seq_len_(geometry.first_seq_len()) {
  if (geometry.packing() != Packing::kWhole) {
    add_untouched({0, geometry.windows()}, count_rows);
    return;
  }
  const Permutation order(geometry.windows(), derive(geometry.epoch_key(), "order"));
  for (uint64_t i = 0; i < geometry.windows(); ++i) {
    const uint64_t window = order(i);
    add_untouched({window, window + 1}, count_rows);
  }
}

Layout::Layout(const Layout& before, const std::vector<Interval>& unread, uint32_t seq_len,
               const CountRows& count_rows, const Lengths& lengths)
    : geometry_(before.geometry_), seq_len_(seq_len) {
  // The unread rows of the one partly read window that is being collected.
  Position partial;
  std::vector<Interval> partial_rows;
  const auto finish_partial = [&] {
    if (partial_rows.empty()) return;
    add_leftover(before.window_at(partial), std::exchange(partial_rows, {}), lengths);
  };
  for (const Interval& interval : unread) {
    for (uint64_t row = interval.begin; row < interval.end;) {
      const Position at = before.locate(row);
      const Group& group = before.groups_[at.group];
      if (at.window != partial.window) finish_partial();
      const uint64_t whole_windows =
          (std::min(interval.end, group.rows().end) - row) / group.rows_each;
      if (at.row == 0 && whole_windows > 0 && group.earlier_passes.empty()) {
        add_untouched({at.window, at.window + whole_windows}, count_rows);
        row += whole_windows * group.rows_each;
      } else {
        const uint64_t count = std::min(interval.end - row, group.rows_each - at.row);
        partial = at;
        partial_rows.push_back({at.row, at.row + count});
        row += count;
      }
    }
  }
  finish_partial();
}

void Layout::add(Interval windows, uint64_t rows_each, std::vector<Window::Pass> earlier_passes) {
  if (windows.size() == 0 || rows_each == 0) return;
  groups_.push_back({rows(), windows, rows_each, std::move(earlier_passes)});
}

void Layout::add_untouched(Interval windows, const CountRows& count_rows) {
  if (geometry_.packing() == Packing::kWhole) {
    for (uint64_t window = windows.begin; window < windows.end; ++window) {
      add({window, window + 1}, count_rows(geometry_, window, seq_len_));
    }
    return;
  }
  const uint64_t last = std::min(windows.end, geometry_.windows() - 1);
  for (const Interval part : {Interval{windows.begin, last}, Interval{last, windows.end}}) {
    add(part, geometry_.rows_for(geometry_.tokens_in(part.begin), seq_len_));
  }
}

void Layout::add_leftover(Window window, std::vector<Interval> unread, const Lengths& lengths) {
  window.passes.back().unread = std::move(unread);
  const bool whole = geometry_.packing() == Packing::kWhole;
  // Taking the unread rows to be full spares every rank from reading every lane's window.
  uint64_t tokens = whole ? kNever : geometry_.tokens_in(window.index);
  uint64_t unread_rows = 0;
  for (const Window::Pass& pass : window.passes) {
    unread_rows = 0;
    for (const Interval& interval : pass.unread) unread_rows += interval.size();
    tokens = std::min(tokens, unread_rows * pass.seq_len);
  }
  // But a few rows may be mostly padding, which would make shorter rows with nothing in them.
  std::vector<Piece> pieces;
  if (whole || (unread_rows <= kFewRows && seq_len_ < window.passes.back().seq_len)) {
    Window next = window;
    next.passes.emplace_back();
    pieces = next.pieces(lengths);
    tokens = 0;
    for (const Piece& piece : pieces) tokens += piece.length;
  }
  const uint64_t rows =
      whole ? count_whole_rows(pieces, seq_len_) : geometry_.rows_for(tokens, seq_len_);
  add({window.index, window.index + 1}, rows, std::move(window.passes));
}

Layout::Position Layout::locate(uint64_t row) const {
  const auto group = std::prev(std::ranges::upper_bound(groups_, row, {}, &Group::first_row));
  const uint64_t within = row - group->first_row;
  return {.window = group->windows.begin + (within / group->rows_each),
          .row = within % group->rows_each,
          .group = static_cast<size_t>(group - groups_.begin())};
}

Window Layout::window_at(const Position& position) const {
  const Group& group = groups_[position.group];
  Window window{.geometry = geometry_, .index = position.window, .passes = group.earlier_passes};
  window.passes.push_back({.seq_len = seq_len_, .rows = group.rows_each});
  return window;
}

std::optional<uint64_t> Layout::first_row_of(uint64_t window) const {
  for (const Group& group : groups_) {
    if (!group.windows.contains(window)) continue;
    return group.first_row + ((window - group.windows.begin) * group.rows_each);
  }
  return std::nullopt;
}

}  // namespace headrace
