#include "loader/batch.h"

#include <algorithm>
#include <numeric>

#include "base/vectorized.h"

namespace headrace {
namespace {

struct Read {
  OpenWindow* window = nullptr;
  const Piece* piece = nullptr;
  const char* resident = nullptr;
};

struct Outputs {
  int64_t* ids;
  int64_t* labels;  // Entry i takes token i, so for shifted labels it starts one early.
  int64_t* positions;
};

// The loader's hot loop, bound by its stores. They go one whole cache line at a time, and the
// tokens that come next, which lie anywhere in memory, are fetched meanwhile.
template <typename Stored>
void expand(const char* stored, size_t length, Outputs out, const char* next) {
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
        out.positions[at] = static_cast<int64_t>(at);
      }
    };
    const auto store_line = [&at](int64_t* values, const Four& low, const Four& high) {
      std::memcpy(values + at, &low, sizeof low);
      std::memcpy(values + at + 4, &high, sizeof high);
    };

    out.ids[0] = token(0);  // The first token is nobody's label.
    out.positions[0] = 0;
    singly_until(std::min(length, kLine - (reinterpret_cast<uintptr_t>(out.ids) / 8 % kLine)));
    Four positions = Four{0, 1, 2, 3} + static_cast<int64_t>(at);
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

// Lists the segments and spans, and writes the padding.
std::vector<Read> lay_out(std::span<const RowToRead> rows, int64_t pad_id, Batch& batch) {
  std::vector<Read> reads;
  reads.reserve(rows.size() * 8);
  batch.segments.reserve(rows.size() * 8);
  batch.cu_seqlens.reserve((rows.size() * 9) + 1);
  batch.cu_seqlens.push_back(0);
  const auto add_span = [&batch](uint32_t length) {
    batch.cu_seqlens.push_back(batch.cu_seqlens.back() + static_cast<int32_t>(length));
    batch.max_seqlen = std::max(batch.max_seqlen, length);
  };
  for (uint32_t number = 0; number < rows.size(); ++number) {
    const RowToRead& row = rows[number];
    uint32_t start = 0;
    for (const Piece& piece : row.window ? row.window->row(row.row) : std::span<const Piece>()) {
      reads.push_back({row.window.get(), &piece, row.window->peek(piece)});
      batch.segments.push_back({.row = number,
                                .start = start,
                                .source = row.source,
                                .offset = piece.offset,
                                .length = piece.length,
                                .document = piece.document,
                                .epoch = row.epoch});
      add_span(piece.length);
      start += piece.length;
    }
    if (start > 0) {
      if (batch.counts.empty() || batch.counts.back().source != row.source)
        batch.counts.push_back({row.source});
      ++batch.counts.back().rows;
      batch.counts.back().tokens += start;
    }
    if (const uint32_t padding = batch.seq_len - start; padding > 0) {
      int64_t* const ids = batch.values() + batch.cu_seqlens.back();
      std::fill_n(ids, padding, pad_id);
      std::fill_n(ids + batch.size(), padding, kIgnoredLabel);
      std::iota(ids + (2 * batch.size()), ids + (2 * batch.size()) + padding, 0);
      add_span(padding);
    }
  }
  return reads;
}

}  // namespace

void fill_batch(std::span<const RowToRead> rows, const BatchStyle& style, Batch& batch) {
  const std::vector<Read> reads = lay_out(rows, style.pad_id, batch);
  std::string scratch;
  for (size_t i = 0; i < reads.size(); ++i) {
    const auto& [window, piece, resident] = reads[i];
    const char* const stored = resident != nullptr ? resident : window->read(*piece, scratch);
    const char* const next = i + 1 < reads.size() ? reads[i + 1].resident : nullptr;
    const Segment& segment = batch.segments[i];
    int64_t* const ids = batch.values() + (uint64_t{segment.row} * batch.seq_len) + segment.start;
    int64_t* const labels = ids + batch.size();
    const Outputs out{ids, labels - (style.shifted_labels ? 1 : 0), labels + batch.size()};
    with_stored_type(window->token_type(), [&]<typename Stored>(Stored) {
      expand<Stored>(stored, segment.length, out, next != nullptr ? next : stored);
    });
    labels[style.shifted_labels ? segment.length - 1 : 0] = kIgnoredLabel;
  }
}

}  // namespace headrace
