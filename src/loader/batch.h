// One rank's rows of one step, and the filling of them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "loader/open_window.h"

namespace headrace {

inline constexpr int64_t kIgnoredLabel = -100;

struct Segment {
  uint32_t row = 0;
  uint32_t start = 0;
  uint32_t source = 0;  // An index into the batch's `source_names`.
  uint32_t offset = 0;
  uint32_t length = 0;
  uint64_t document = 0;
  uint64_t epoch = 0;
};

// Neighbouring rows of one source.
struct SourceRows {
  uint32_t source = 0;
  uint32_t rows = 0;
  uint64_t tokens = 0;
};

struct Batch {
  // int64 [3, rows, seq_len]: ids, labels and positions.
  int64_t* values() const { return reinterpret_cast<int64_t*>(buffer.get()); }
  uint64_t size() const { return uint64_t{rows} * seq_len; }
  uint64_t bytes() const { return 3 * size() * sizeof(int64_t); }

  uint64_t step = 0;
  uint32_t rows = 0;
  uint32_t seq_len = 0;
  Buffer buffer;
  std::vector<int32_t> cu_seqlens;  // Over the flattened rows; padding is a span of its own.
  uint32_t max_seqlen = 0;
  std::vector<Segment> segments;
  std::vector<SourceRows> counts;  // So that the consumer need not go through the segments.
  std::shared_ptr<const std::vector<std::string>> source_names;
};

struct BatchStyle {
  int64_t pad_id = 0;
  bool shifted_labels = false;
};

struct RowToRead {
  std::shared_ptr<OpenWindow> window;  // Null for an empty row.
  uint64_t row = 0;
  uint64_t epoch = 0;
  uint32_t source = 0;
};

struct StepToRead {
  uint64_t step = 0;
  uint32_t seq_len = 0;
  std::vector<RowToRead> rows;
};

// Writes all of a batch whose shape and buffer are set.
void fill_batch(std::span<const RowToRead> rows, const BatchStyle& style, Batch& batch);

}  // namespace headrace
