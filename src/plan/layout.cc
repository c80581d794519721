#include "plan/layout.h"

#include <algorithm>

#include "plan/bucket_rows.h"

namespace headrace {
namespace {

constexpr uint64_t kFewRows = 4;

// Material is joined until each of its copies has this much. Less would pack badly.
uint64_t enough_tokens(const Geometry& geometry, const Treatment& treatment) {
  return divide_up(3 * geometry.usual_tokens(treatment), 4) *
         divide_up(treatment.selection.long_weight, Selection::kOnce);
}

EpochSize size_of(const std::vector<Piece>& pieces, const Geometry& geometry,
                  const Treatment& treatment, const Lengths& lengths) {
  EpochSize size;
  for (const Piece& piece : pieces) size.tokens += piece.length;
  if (treatment.shuffle.has_buckets()) {
    size.rows = count_by_bucket(pieces, treatment, lengths);
  } else if (treatment.shuffle.packing == Packing::kWhole) {
    size.rows = {count_whole_rows(pieces, treatment.seq_len)};
  } else {
    size.rows = {geometry.rows_for(size.tokens, treatment.seq_len)};
  }
  return size;
}

// The geometry's windows, joined where a filter or their copies would leave too little in each.
std::vector<Interval> joined_windows(const Geometry& geometry, const Treatment& treatment,
                                     const Lengths& lengths) {
  const bool is_thinned = treatment.selection.needs_count(geometry.documents());
  const uint64_t enough = is_thinned ? enough_tokens(geometry, treatment) : 0;
  std::vector<Interval> result;
  uint64_t tokens = 0;
  for (uint64_t first = 0, end = 1; end <= geometry.windows(); ++end) {
    if (is_thinned) {
      tokens +=
          Selected(geometry, treatment, Material::of(geometry, {end - 1, end}), lengths).tokens();
    }
    if (tokens < enough && end < geometry.windows()) continue;
    if (tokens < enough && !result.empty()) {
      result.back().end = end;
    } else {
      result.push_back({first, end});
    }
    first = end;
    tokens = 0;
  }
  return result;
}

}  // namespace

Census::Census(const Geometry& geometry, const Treatment& treatment, const Lengths& lengths) {
  size.rows.resize(std::max<size_t>(treatment.shuffle.buckets.lengths.size(), 1) *
                   treatment.shuffle.buckets.groups);
  for (const Interval& windows : joined_windows(geometry, treatment, lengths)) {
    const Selected selected(geometry, treatment, Material::of(geometry, windows), lengths);
    for (uint32_t copy = 0; copy < selected.copies(); ++copy) {
      EpochSize own = size_of(selected.of_copy(copy), geometry, treatment, lengths);
      if (own.tokens == 0) continue;
      size.tokens += own.tokens;
      std::ranges::transform(size.rows, own.rows, size.rows.begin(), std::plus());
      entries.push_back({windows, copy, selected.copies(), std::move(own)});
    }
  }
}

Permutation Census::order_in(const Geometry& geometry) const {
  return {entries.size(), derive(geometry.epoch_key(), "order")};
}

// Makes windows of what a layout has left unread.
class Layout::Repacker {
 public:
  Repacker(const Layout& before, const Treatment& treatment, const Lengths& lengths)
      : geometry_(before.geometry_),
        treatment_(treatment),
        lengths_(lengths),
        enough_(enough_tokens(geometry_, treatment)),
        counts_(geometry_.is_by_documents() || treatment.needs_count(geometry_.documents()) ||
                before.treatment_->needs_count(geometry_.documents())) {}

  void add_untouched(Interval windows) {
    if (!counts_ && geometry_.windows() > 1) {  // All but the geometry's last are equal.
      const uint64_t each = geometry_.tokens_in({0, 1});
      const uint64_t span = divide_up(enough_, each);
      const uint64_t count =
          (std::min(windows.end, geometry_.windows() - 1) - windows.begin) / span;
      const Interval taken{windows.begin, windows.begin + (count * span)};
      groups_.push_back({.windows = taken,
                         .span = span,
                         .rows_each = geometry_.rows_for(span * each, treatment_.seq_len)});
      windows.begin = taken.end;
    }
    for (uint64_t window = windows.begin; window < windows.end; ++window) {
      add(Material::of(geometry_, {window, window + 1}), false);
    }
  }

  void add_leftover(Material::Leftover leftover) {
    uint64_t rows = 0;
    for (const Interval& unread : leftover.unread) rows += unread.size();
    // A few rows may be mostly padding, which would make shorter rows with nothing in them.
    const bool is_few = rows <= kFewRows && treatment_.seq_len < leftover.window.treatment->seq_len;
    add(Material::of(std::move(leftover)), is_few);
  }

  // Shuffled, so that the copies of one material lie apart.
  std::vector<Group> finish(uint64_t key) && {
    flush();
    shuffle(std::span(groups_), key);
    return std::move(groups_);
  }

 private:
  void add(Material part, bool must_count) {
    uint64_t tokens = part.most_tokens;
    if (counts_ || must_count) tokens = Selected(geometry_, treatment_, part, lengths_).tokens();
    if (!counts_) part.most_tokens = tokens;
    pending_.add(part);
    pending_tokens_ += tokens;
    if (pending_tokens_ >= enough_) flush();
  }

  void flush() {
    const auto material = std::make_shared<const Material>(std::exchange(pending_, {}));
    const uint64_t tokens = std::exchange(pending_tokens_, 0);
    if (material->touched.empty()) return;
    if (!counts_) {
      groups_.push_back(
          {.material = material, .rows_each = geometry_.rows_for(tokens, treatment_.seq_len)});
      return;
    }
    const Selected selected(geometry_, treatment_, *material, lengths_);
    for (uint32_t copy = 0; copy < selected.copies(); ++copy) {
      groups_.push_back(
          {.material = material,
           .copy = copy,
           .copies = selected.copies(),
           .rows_each =
               size_of(selected.of_copy(copy), geometry_, treatment_, lengths_).all_rows()});
    }
  }

  const Geometry& geometry_;
  const Treatment& treatment_;
  const Lengths& lengths_;
  uint64_t enough_;
  bool counts_;
  Material pending_;
  uint64_t pending_tokens_ = 0;
  std::vector<Group> groups_;
};

Layout::Layout(const Geometry& geometry, std::shared_ptr<const Treatment> treatment,
               const Census* census)
    : geometry_(geometry), treatment_(std::move(treatment)) {
  if (census == nullptr) {
    const uint64_t last = geometry.windows() - 1;
    for (const Interval windows : {Interval{0, last}, Interval{last, last + 1}}) {
      const uint64_t tokens = geometry.tokens_in({windows.begin, windows.begin + 1});
      add({.windows = windows, .rows_each = geometry.rows_for(tokens, treatment_->seq_len)});
    }
    return;
  }
  const Permutation order = census->order_in(geometry);
  for (uint64_t i = 0; i < census->entries.size(); ++i) {
    const Census::Entry& entry = census->entries[order(i)];
    add({.windows = entry.windows,
         .span = entry.windows.size(),
         .copy = entry.copy,
         .copies = entry.copies,
         .rows_each = entry.size.all_rows()});
  }
}

// Long documents in windows that were partly read have holes. Those windows go last, where a few
// lanes meet them, and not every lane at once.
Layout::Layout(const Layout& before, const std::vector<Interval>& unread,
               std::shared_ptr<const Treatment> treatment, const Lengths& lengths)
    : geometry_(before.geometry_), treatment_(std::move(treatment)) {
  Repacker intact(before, *treatment_, lengths);
  std::vector<std::pair<Position, std::vector<Interval>>> partly_read;
  for (const Interval& interval : unread) {
    for (uint64_t row = interval.begin; row < interval.end;) {
      const Position at = before.locate(row);
      const Group& group = before.groups_[at.group];
      const uint64_t whole_windows =
          (std::min(interval.end, group.rows().end) - row) / group.rows_each;
      if (at.row != 0 || whole_windows == 0) {
        const uint64_t count = std::min(interval.end - row, group.rows_each - at.row);
        if (partly_read.empty() || partly_read.back().first.window != at.window)
          partly_read.push_back({at, {}});
        partly_read.back().second.push_back({at.row, at.row + count});
        row += count;
        continue;
      }
      const Window window = before.window_at(at);
      if (window.copies > 1 || !window.material->leftovers.empty()) {
        intact.add_leftover({window, {{0, window.rows}}});
      } else if (group.material) {
        for (const Interval& windows : group.material->untouched) intact.add_untouched(windows);
      } else {
        const uint64_t first = window.material->untouched.front().begin;
        intact.add_untouched({first, first + (whole_windows * group.span)});
      }
      row += whole_windows * group.rows_each;
    }
  }
  const uint64_t key = mix(derive(geometry_.epoch_key(), "rest"), treatment_->key());
  for (Group& group : std::move(intact).finish(key)) add(std::move(group));
  Repacker holed(before, *treatment_, lengths);
  for (auto& [at, rows] : partly_read) holed.add_leftover({before.window_at(at), std::move(rows)});
  for (Group& group : std::move(holed).finish(key)) add(std::move(group));
}

void Layout::add(Group group) {
  group.first_row = rows();
  if (group.rows().size() > 0) groups_.push_back(std::move(group));
}

Layout::Position Layout::locate(uint64_t row) const {
  const auto group = std::prev(std::ranges::upper_bound(groups_, row, {}, &Group::first_row));
  const uint64_t within = (row - group->first_row) % group->rows_each;
  return {
      .window = row - within, .row = within, .group = static_cast<size_t>(group - groups_.begin())};
}

Window Layout::window_at(const Position& position) const {
  const Group& group = groups_[position.group];
  Window window{geometry_, treatment_, group.material, group.copy, group.copies, group.rows_each};
  if (!window.material) {
    const uint64_t first =
        group.windows.begin + ((position.window - group.first_row) / group.rows_each * group.span);
    window.material =
        std::make_shared<const Material>(Material::of(geometry_, {first, first + group.span}));
  }
  return window;
}

std::vector<uint64_t> Layout::rows_with(uint64_t document, const Lengths& lengths) const {
  const DocumentStarts extent = lengths.of_documents({document, document + 1});
  std::vector<uint64_t> first_rows;
  for (const uint64_t index :
       geometry_.windows_of(document, {extent.starts[0], extent.starts[1]})) {
    const auto has_it = [index](const Interval& windows) { return windows.contains(index); };
    for (const Group& group : groups_) {
      if (group.material ? std::ranges::none_of(group.material->touched, has_it)
                         : !has_it(group.windows))
        continue;
      const uint64_t before = group.material ? 0 : (index - group.windows.begin) / group.span;
      first_rows.push_back(group.first_row + (before * group.rows_each));
    }
  }
  std::ranges::sort(first_rows);
  first_rows.erase(std::ranges::unique(first_rows).begin(), first_rows.end());
  std::vector<uint64_t> result;
  for (const uint64_t first : first_rows) {
    const PackedRows packed = window_at(locate(first)).pack(lengths);
    for (size_t row = 0; row < packed.size(); ++row) {
      if (std::ranges::count(packed[row], document, &Piece::document) > 0)
        result.push_back(first + row);
    }
  }
  return result;
}

}  // namespace headrace
