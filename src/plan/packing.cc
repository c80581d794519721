#include "plan/packing.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/random.h"

namespace headrace {
namespace {

constexpr uint32_t kNone = ~0U;

// Rows by the room left in them. Finding the tightest is two bit scans.
class Gaps {
 public:
  explicit Gaps(uint32_t seq_len)
      : first_row_(seq_len + 1, kNone), words_((seq_len / 64) + 1), groups_((seq_len / 4096) + 1) {}

  void add(uint32_t row, uint32_t gap) {
    if (gap == 0) return;
    if (row >= next_row_.size()) next_row_.resize(row + 1);
    next_row_[row] = std::exchange(first_row_[gap], row);
    words_[gap / 64] |= uint64_t{1} << (gap % 64);
    groups_[gap / 4096] |= uint64_t{1} << (gap / 64 % 64);
  }

  // Takes out one of the rows that have exactly `gap`.
  uint32_t take(uint32_t gap) {
    const uint32_t row = std::exchange(first_row_[gap], next_row_[first_row_[gap]]);
    if (first_row_[gap] == kNone) words_[gap / 64] ^= uint64_t{1} << (gap % 64);
    if (words_[gap / 64] == 0) groups_[gap / 4096] ^= uint64_t{1} << (gap / 64 % 64);
    return row;
  }

  // The smallest gap of at least `length`; 0 if there is none.
  uint32_t tightest(uint32_t length) const {
    if (const uint64_t bits = words_[length / 64] >> (length % 64)) return length + lowest(bits);
    const uint32_t next = (length / 64) + 1;
    for (uint32_t group = next / 64; group < groups_.size(); ++group) {
      const uint64_t bits = groups_[group] & (group == next / 64 ? kNever << (next % 64) : kNever);
      if (bits == 0) continue;
      const uint32_t word = (group * 64) + lowest(bits);
      return (word * 64) + lowest(words_[word]);
    }
    return 0;
  }

  // There must be one.
  uint32_t widest() const {
    auto group = static_cast<uint32_t>(groups_.size() - 1);
    while (groups_.at(group) == 0) --group;
    const uint32_t word = (group * 64) + highest(groups_[group]);
    return (word * 64) + highest(words_[word]);
  }

 private:
  static uint32_t lowest(uint64_t bits) { return static_cast<uint32_t>(std::countr_zero(bits)); }
  static uint32_t highest(uint64_t bits) {
    return 63U - static_cast<uint32_t>(std::countl_zero(bits));
  }

  std::vector<uint32_t> first_row_;  // By gap.
  std::vector<uint32_t> next_row_;   // By row.
  std::vector<uint64_t> words_;      // A bit for each gap that some row has.
  std::vector<uint64_t> groups_;     // A bit for each word that is not zero.
};

// Pieces, each with its row.
struct Placement {
  std::vector<Piece> pieces;
  std::vector<uint32_t> row_of;

  // Cuts piece `index` after `length` tokens. Returns the index of the rest, which is not placed.
  uint32_t cut(uint32_t index, uint32_t length) {
    const Piece whole = pieces[index];
    pieces[index].length = length;
    pieces.push_back(
        {whole.document, whole.position + length, whole.offset + length, whole.length - length});
    row_of.push_back(kNone);
    return static_cast<uint32_t>(pieces.size() - 1);
  }
};

Placement cut_to_rows(std::vector<Piece> pieces, uint32_t seq_len) {
  Placement placement{.pieces = std::move(pieces)};
  placement.row_of.assign(placement.pieces.size(), kNone);
  for (uint32_t i = 0; i < placement.pieces.size(); ++i) {
    if (placement.pieces[i].length > seq_len) placement.cut(i, seq_len);
  }
  return placement;
}

// The pieces' indices, longest first. With a key, each length counts as up to a sixteenth less, so
// that the same documents meet in other rows in the next epoch.
std::vector<uint32_t> longest_first(const std::vector<Piece>& pieces, uint32_t seq_len,
                                    std::optional<uint64_t> key) {
  std::vector<uint32_t> ranks(pieces.size());
  std::vector<uint32_t> starts(seq_len + 1);
  for (size_t i = 0; i < pieces.size(); ++i) {
    const uint32_t length = pieces[i].length;
    const uint64_t blur = key ? scale_to(mix(*key, i), (length / 16) + 1) : 0;
    ranks[i] = seq_len - length + static_cast<uint32_t>(blur);
    ++starts[ranks[i] + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<uint32_t> order(pieces.size());
  for (uint32_t i = 0; i < pieces.size(); ++i) order[starts[ranks[i]]++] = i;
  return order;
}

// Returns the rows used. Opens `most_rows` at most, and cuts pieces to stay within them.
uint32_t place_best_fit(Placement& placement, uint32_t seq_len, uint64_t most_rows,
                        std::optional<uint64_t> key) {
  Gaps gaps(seq_len);
  uint32_t rows = 0;
  for (uint32_t index : longest_first(placement.pieces, seq_len, key)) {
    uint32_t gap = gaps.tightest(placement.pieces[index].length);
    if (gap == 0 && rows < most_rows) {
      gap = seq_len;
      gaps.add(rows++, gap);
    }
    while (gap == 0) {
      const uint32_t widest = gaps.widest();
      placement.row_of[index] = gaps.take(widest);
      index = placement.cut(index, widest);
      gap = gaps.tightest(placement.pieces[index].length);
    }
    placement.row_of[index] = gaps.take(gap);
    gaps.add(placement.row_of[index], gap - placement.pieces[index].length);
  }
  return rows;
}

// A row of padding alone has no loss, which makes a small batch's mean NaN. Each unused row takes a
// piece from a row that has several, or failing that, half of a piece.
void fill_unused_rows(Placement& placement, uint32_t used, uint64_t rows, bool may_cut) {
  if (used == rows) return;
  std::vector<uint32_t> members(rows);
  for (const uint32_t row : placement.row_of) ++members[row];
  for (uint32_t i = 0; i < placement.pieces.size() && used < rows; ++i) {
    if (members[placement.row_of[i]] < 2) continue;
    --members[placement.row_of[i]];
    placement.row_of[i] = used++;
  }
  for (uint32_t i = 0; may_cut && i < placement.pieces.size() && used < rows; ++i) {
    if (placement.pieces[i].length < 2) continue;
    const uint32_t rest = placement.cut(i, placement.pieces[i].length / 2);
    placement.row_of[rest] = used++;
  }
}

Placement concatenate(const std::vector<Piece>& pieces, uint32_t seq_len) {
  Placement placement;
  uint64_t filled = 0;
  for (const Piece& piece : pieces) {
    auto index = static_cast<uint32_t>(placement.pieces.size());
    placement.pieces.push_back(piece);
    placement.row_of.push_back(kNone);
    while (true) {
      const auto room = static_cast<uint32_t>(seq_len - (filled % seq_len));
      const uint32_t length = placement.pieces[index].length;
      placement.row_of[index] = static_cast<uint32_t>(filled / seq_len);
      filled += std::min(room, length);
      if (length <= room) break;
      index = placement.cut(index, room);
    }
  }
  return placement;
}

// Returns the rows of each bucket. They are numbered from the longest bucket down.
std::vector<uint64_t> place_in_buckets(Placement& placement, const Buckets& buckets) {
  Gaps gaps(buckets.lengths.back());
  std::vector<uint64_t> counts(buckets.lengths.size());
  uint32_t rows = 0;
  for (const uint32_t index :
       longest_first(placement.pieces, buckets.lengths.back(), std::nullopt)) {
    const uint32_t length = placement.pieces[index].length;
    if (const uint32_t gap = gaps.tightest(length)) {
      placement.row_of[index] = gaps.take(gap);
      continue;
    }
    const auto bucket = std::ranges::lower_bound(buckets.lengths, length);
    ++counts[bucket - buckets.lengths.begin()];
    if (!buckets.one_per_row && *bucket - length > *bucket / 8) gaps.add(rows, *bucket - length);
    placement.row_of[index] = rows++;
  }
  return counts;
}

std::vector<uint32_t> numbers_below(uint64_t count) {
  std::vector<uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

PackedRows gather(const Placement& placement, const std::vector<uint32_t>& rank_of) {
  const size_t rows = rank_of.size();
  std::vector<uint32_t> starts(rows + 1);
  for (const uint32_t row : placement.row_of) ++starts[rank_of[row] + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<uint32_t> next = starts;
  std::vector<Piece> pieces(placement.pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) {
    pieces[next[rank_of[placement.row_of[i]]]++] = placement.pieces[i];
  }
  return {std::move(pieces), std::move(starts)};
}

}  // namespace

void PackedRows::append(const PackedRows& more) {
  for (const uint32_t start : std::span(more.starts_).subspan(1))
    starts_.push_back(static_cast<uint32_t>(pieces_.size()) + start);
  pieces_.insert(pieces_.end(), more.pieces_.begin(), more.pieces_.end());
}

uint64_t count_whole_rows(std::span<const Piece> pieces, uint32_t seq_len) {
  Placement placement = cut_to_rows({pieces.begin(), pieces.end()}, seq_len);
  return place_best_fit(placement, seq_len, kNever, std::nullopt);
}

PackedRows pack(std::vector<Piece> pieces, Packing packing, uint32_t seq_len, uint64_t rows,
                uint64_t key) {
  shuffle(std::span(pieces), derive(key, "pieces"));
  const bool may_cut = packing != Packing::kWhole;
  Placement placement;
  uint32_t used = 0;
  if (packing == Packing::kConcat || packing == Packing::kSample) {
    placement = concatenate(pieces, seq_len);
    used = placement.row_of.empty() ? 0 : placement.row_of.back() + 1;
  } else {
    placement = cut_to_rows(std::move(pieces), seq_len);
    used = place_best_fit(placement, seq_len, kNever, derive(key, "blur"));
    // The exact order packs a little tighter, and is the one that kWhole was counted by.
    if (may_cut ? used > rows : used != rows) {
      used = place_best_fit(placement, seq_len, may_cut ? rows : kNever, std::nullopt);
    }
  }
  if (used > rows) throw Error(Code::kChanged, "document lengths changed after they were counted");
  fill_unused_rows(placement, used, rows, may_cut);
  std::vector<uint32_t> rank_of = numbers_below(rows);
  shuffle(std::span(rank_of), derive(key, "rows"));
  return gather(placement, rank_of);
}

std::vector<uint64_t> count_bucket_rows(std::span<const Piece> pieces, const Buckets& buckets) {
  Placement placement = cut_to_rows({pieces.begin(), pieces.end()}, buckets.lengths.back());
  return place_in_buckets(placement, buckets);
}

PackedRows pack_buckets(std::vector<Piece> pieces, const Buckets& buckets, uint64_t key) {
  shuffle(std::span(pieces), derive(key, "pieces"));
  Placement placement = cut_to_rows(std::move(pieces), buckets.lengths.back());
  const std::vector<uint64_t> counts = place_in_buckets(placement, buckets);
  std::vector<uint32_t> rank_of = numbers_below(std::reduce(counts.begin(), counts.end()));
  uint64_t first = 0;
  for (const uint64_t count : counts) {
    shuffle(std::span(rank_of).subspan(first, count), mix(derive(key, "rows"), first));
    first += count;
  }
  std::ranges::reverse(rank_of);
  return gather(placement, rank_of);
}

}  // namespace headrace
