#include "loader/batch.h"

#include <algorithm>

#include "base/vectorized.h"

namespace headrace {
namespace {

void count_up(int64_t* positions, size_t length) {
  vectorized([=] {
    for (size_t i = 0; i < length; ++i) positions[i] = static_cast<int64_t>(i);
  });
}

}  // namespace

void fill_batch(std::span<const RowToRead> rows, const BatchStyle& style, Batch& batch) {
  int64_t* const ids = batch.values();
  int64_t* const labels = ids + batch.size();
  int64_t* const positions = labels + batch.size();
  batch.segments.reserve(rows.size() * 8);
  batch.cu_seqlens.reserve((rows.size() * 9) + 1);
  batch.cu_seqlens.push_back(0);
  uint32_t at = 0;
  const auto end_span = [&](uint32_t length) {
    count_up(positions + at, length);
    at += length;
    batch.cu_seqlens.push_back(static_cast<int32_t>(at));
    batch.max_seqlen = std::max(batch.max_seqlen, length);
  };

  std::string scratch;
  for (uint32_t number = 0; number < rows.size(); ++number) {
    const RowToRead& row = rows[number];
    const uint32_t row_start = at;
    for (const Piece& piece : row.window ? row.window->row(row.row) : std::span<const Piece>()) {
      row.window->read(piece, ids + at, scratch);
      std::copy_n(ids + at + 1, piece.length - 1, labels + at + (style.shifted_labels ? 0 : 1));
      labels[at + (style.shifted_labels ? piece.length - 1 : 0)] = kIgnoredLabel;
      batch.segments.push_back({.row = number,
                                .start = at - row_start,
                                .source = row.source,
                                .offset = piece.offset,
                                .length = piece.length,
                                .document = piece.document,
                                .epoch = row.epoch});
      end_span(piece.length);
    }
    if (const uint32_t padding = row_start + batch.seq_len - at; padding > 0) {
      std::fill_n(ids + at, padding, style.pad_id);
      std::fill_n(labels + at, padding, kIgnoredLabel);
      end_span(padding);
    }
  }
}

}  // namespace headrace
