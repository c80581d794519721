#include "loader/batch.h"

#include <algorithm>
#include <numeric>

#include "base/vectorized.h"
#include "plan/balance.h"

namespace headrace {
namespace {

struct Read {
  OpenWindow* window = nullptr;
  const Piece* piece = nullptr;
  const char* resident = nullptr;
  const PlacedSample* sample = nullptr;  // In place of all those.
};

struct Outputs {
  int64_t* ids;
  int64_t* labels;  // Entry i takes token i, so for shifted labels it starts one early.
  int64_t* positions;
};

// The loader's hot loop, bound by its stores. They go one whole cache line at a time, and the
// tokens that come next, which lie anywhere in memory, are fetched meanwhile.
template <typename Stored>
void expand(const char* stored, size_t length, int64_t first_position, Outputs out,
            const char* next) {
  vectorized([=] {
    using Four = int64_t __attribute__((vector_size(32)));
    constexpr size_t kLine = 8;
    const auto token = [stored](size_t i) {
      return int64_t{load<Stored>(stored + (i * sizeof(Stored)))};
    };
    size_t at = 1;
    const auto singly_until = [&](size_t end) {
      for (; at < end; ++at) {
        out.ids[at] = out.labels[at] = token(at);
        out.positions[at] = first_position + static_cast<int64_t>(at);
      }
    };
    const auto store_line = [&at](int64_t* values, const Four& low, const Four& high) {
      std::memcpy(values + at, &low, sizeof low);
      std::memcpy(values + at + 4, &high, sizeof high);
    };

    out.ids[0] = token(0);  // The first token is nobody's label.
    out.positions[0] = first_position;
    singly_until(std::min(length, kLine - (reinterpret_cast<uintptr_t>(out.ids) / 8 % kLine)));
    Four positions = Four{0, 1, 2, 3} + (first_position + static_cast<int64_t>(at));
    for (; at + kLine <= length; at += kLine, positions += int64_t{kLine}) {
      __builtin_prefetch(next + (at * sizeof(Stored)));
      const Four low = {token(at), token(at + 1), token(at + 2), token(at + 3)};
      const Four high = {token(at + 4), token(at + 5), token(at + 6), token(at + 7)};
      store_line(out.ids, low, high);
      store_line(out.labels, low, high);
      store_line(out.positions, positions, positions + 4);
    }
    singly_until(length);
  });
}

class Filler {
 public:
  Filler(const BatchStyle& style, Batch& batch)
      : style_(style), batch_(batch), columns_(style.context.columns(batch.seq_len)) {}

  // Lists the segments and spans, and writes the padding.
  void lay_out(std::span<const RowToRead> rows) {
    reads_.reserve(rows.size() * 8);
    batch_.segments.reserve(rows.size() * 8);
    batch_.cu_seqlens.reserve((rows.size() * 9) + 1);
    batch_.cu_seqlens.push_back(0);
    for (uint32_t number = 0; number < rows.size(); ++number) {
      const uint32_t filled = rows[number].window ? lay_out(rows[number], number) : 0;
      if (filled == batch_.seq_len) continue;
      pad(number, {filled, batch_.seq_len});
      add_span(batch_.seq_len - filled);
    }
  }

  void read_tokens() {
    for (size_t i = 0; i < reads_.size(); ++i) {
      const Segment& segment = batch_.segments[i];
      if (reads_[i].sample != nullptr) {
        write_sample(*reads_[i].sample, segment);
        continue;
      }
      try {
        read(reads_[i], segment, i + 1 < reads_.size() ? reads_[i + 1].resident : nullptr);
      } catch (const Error& problem) {
        note_damage(problem, *reads_[i].window, {segment.row, segment.source, segment.document});
        pad(segment.row, {segment.start, segment.start + segment.length});
      }
    }
  }

 private:
  void add_span(uint32_t length) {
    batch_.cu_seqlens.push_back(batch_.cu_seqlens.back() + static_cast<int32_t>(length));
    batch_.max_seqlen = std::max(batch_.max_seqlen, length);
  }

  // Throws again what is being handled, unless it is damage that may be masked.
  void note_damage(const Error& problem, const OpenWindow& window, Damage damage) {
    if (problem.code() != Code::kCorrupt) throw;
    window.source().meter().add(Meter::kFailure);
    if (!style_.masks_damage) throw;
    damage.problem = problem.what();
    batch_.damage.push_back(std::move(damage));
  }

  // Returns the row's tokens.
  uint32_t lay_out(const RowToRead& row, uint32_t number) {
    if (row.window->source().is_media()) return lay_out_samples(row, number);
    std::span<const Piece> pieces;
    try {
      pieces = row.window->row(row.row);
    } catch (const Error& problem) {
      note_damage(problem, *row.window, {number, row.source});
    }
    if (pieces.empty()) return 0;
    uint32_t start = 0;
    for (const Piece& piece : pieces) {
      reads_.push_back({row.window.get(), &piece, row.window->peek(piece)});
      batch_.segments.push_back({.row = number,
                                 .start = start,
                                 .source = row.source,
                                 .offset = piece.offset,
                                 .length = piece.length,
                                 .document = piece.document,
                                 .epoch = row.epoch});
      add_span(piece.length);
      start += piece.length;
    }
    batch_.attention_cost += attention_cost(pieces);
    if (start == batch_.seq_len && row.window->starts_over_long(pieces.back())) ++batch_.over_long;
    count(row, start);
    return start;
  }

  uint32_t lay_out_samples(const RowToRead& row, uint32_t number) {
    const std::vector<PlacedSample>& samples = batch_.media->samples;
    if (next_sample_ == samples.size() || samples[next_sample_].row != number) return 0;
    uint32_t start = 0;
    for (const Piece& piece : row.window->row(row.row)) {
      const PlacedSample& sample = samples[next_sample_++];
      const auto length = static_cast<uint32_t>(sample.ids.size());
      if (length > batch_.seq_len - start)
        throw Error(Code::kState, "the state's media contracts disagree on the length of a row");
      reads_.push_back({.sample = &sample});
      batch_.segments.push_back({.row = number,
                                 .start = start,
                                 .source = row.source,
                                 .offset = sample.document == piece.document ? piece.offset : 0,
                                 .length = length,
                                 .document = sample.document,
                                 .epoch = row.epoch});
      if (length > 0) add_span(length);
      start += length;
      batch_.attention_cost += uint64_t{length} * length;
      batch_.over_long += sample.is_shortened ? 1 : 0;
    }
    count(row, start);
    return start;
  }

  void count(const RowToRead& row, uint32_t tokens) {
    std::vector<SourceRows>& counts = batch_.counts;
    if (counts.empty() || counts.back().source != row.source || counts.back().epoch != row.epoch) {
      counts.push_back({.source = row.source, .epoch = row.epoch});
    }
    ++counts.back().rows;
    counts.back().tokens += tokens;
  }

  // Calls `use` with each part of `span` that is this rank's, counted from the span's start, and
  // with the place of its first id.
  template <typename Use>
  void for_each_part(uint32_t row, Interval span, const Use& use) const {
    int64_t* ids = batch_.values() + (uint64_t{row} * batch_.width);
    for (const Interval& own : columns_) {
      const Interval part{std::max(own.begin, span.begin), std::min(own.end, span.end)};
      if (part.begin < part.end) {
        use(Interval{part.begin - span.begin, part.end - span.begin},
            ids + (part.begin - own.begin));
      }
      ids += own.size();
    }
  }

  void pad(uint32_t row, Interval span) const {
    for_each_part(row, span, [this](Interval part, int64_t* ids) {
      std::fill_n(ids, part.size(), style_.pad_id);
      std::fill_n(ids + batch_.size(), part.size(), kIgnoredLabel);
      int64_t* const positions = ids + (2 * batch_.size());
      std::iota(positions, positions + part.size(), static_cast<int64_t>(part.begin));
    });
  }

  void read(const Read& read, const Segment& segment, const char* next) {
    const char* stored = nullptr;
    const Mask* mask = nullptr;
    for_each_part(
        segment.row, {segment.start, segment.start + segment.length},
        [&](Interval part, int64_t* ids) {
          if (stored == nullptr) {
            stored =
                read.resident != nullptr ? read.resident : read.window->read(*read.piece, scratch_);
            mask = read.window->mask(*read.piece, mask_scratch_);
          }
          with_stored_type(read.window->token_type(), [&]<typename Stored>(Stored) {
            write<Stored>(stored, *read.piece, mask, part, ids, next != nullptr ? next : stored);
          });
        });
  }

  void write_sample(const PlacedSample& sample, const Segment& segment) {
    const auto* const stored = reinterpret_cast<const char*>(sample.ids.data());
    for_each_part(segment.row, {segment.start, segment.start + segment.length},
                  [&](Interval part, int64_t* ids) {
                    write<uint32_t>(stored, {.length = segment.length}, &sample.loss, part, ids,
                                    stored);
                  });
  }

  // A slice comes only with shifted labels, so only then can a part be less than its piece.
  template <typename Stored>
  void write(const char* stored, const Piece& piece, const Mask* mask, Interval part, int64_t* ids,
             const char* next) {
    int64_t* const labels = ids + batch_.size();
    const Outputs out{ids, labels - (style_.shifted_labels ? 1 : 0), labels + batch_.size()};
    expand<Stored>(stored + (part.begin * sizeof(Stored)), part.size(),
                   static_cast<int64_t>(part.begin), out, next);
    const bool has_more = part.end < piece.length;
    labels[style_.shifted_labels ? part.size() - 1 : 0] =
        has_more ? int64_t{load<Stored>(stored + (part.end * sizeof(Stored)))} : kIgnoredLabel;
    const uint64_t first = piece.position + part.begin;
    const Interval labelled{first + 1, first + part.size() + (has_more ? 1 : 0)};
    batch_.loss_tokens += labelled.size();
    if (mask == nullptr) return;
    mask->for_each_run(labelled, [&](Interval run) {
      std::fill_n(out.labels + (run.begin - first), run.size(), kIgnoredLabel);
      batch_.loss_tokens -= run.size();
    });
  }

  const BatchStyle& style_;
  Batch& batch_;
  std::array<Interval, 2> columns_;
  std::vector<Read> reads_;  // By segment.
  size_t next_sample_ = 0;
  std::string scratch_;
  Mask mask_scratch_;
};

}  // namespace

std::array<Interval, 2> ContextSlice::columns(uint32_t seq_len) const {
  const uint64_t each = seq_len / chunks();
  const Interval first{rank * each, (rank + 1) * each};
  return {first,
          chunks() == size ? Interval{} : Interval{seq_len - first.end, seq_len - first.begin}};
}

std::vector<RowToRead> balanced_rows(const StepToRead& step) {
  std::vector<uint64_t> costs(step.rows.size());
  std::ranges::transform(step.rows, costs.begin(), [](const RowToRead& row) {
    return row.window ? row.window->cost_of_row(row.row) : 0;
  });
  const std::vector<uint32_t> order = balanced_order(costs, step.balancing.group);
  std::vector<RowToRead> own(step.balancing.wanted.size());
  for (size_t i = 0; i < own.size(); ++i)
    own[i] = step.rows[order[step.balancing.wanted.begin + i]];
  return own;
}

void fill_batch(std::span<const RowToRead> rows, const BatchStyle& style, Batch& batch) {
  Filler filler(style, batch);
  filler.lay_out(rows);
  filler.read_tokens();
}

}  // namespace headrace
