// One rank's rows of one step, and the filling of them.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loader/media/batch_media.h"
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
  uint64_t epoch = 0;
};

// Bytes that failed their checksum, and became padding; or a sample that could not be decoded.
struct Damage {
  uint32_t row = 0;
  uint32_t source = 0;
  std::optional<uint64_t> document;  // None if it is not known what the row held.
  std::string problem;
  bool is_undecodable = false;
  std::optional<uint64_t> replacement;  // None if it became padding.
};

// One context-parallel rank's columns of each row.
struct ContextSlice {
  uint32_t rank = 0;
  uint32_t size = 1;
  // A row has twice `size` chunks, and a rank one from each end, so that causal attention costs
  // all ranks the same.
  bool is_zigzag = false;

  uint32_t chunks() const { return size > 1 && is_zigzag ? 2 * size : size; }
  // The second is empty unless it is zigzag.
  std::array<Interval, 2> columns(uint32_t seq_len) const;
};

// Boundaries, segments and counts describe the whole rows, even where the values are a slice.
struct Batch {
  // int64 [3, rows, width]: ids, labels and positions.
  int64_t* values() const { return reinterpret_cast<int64_t*>(buffer.get()); }
  uint64_t size() const { return uint64_t{rows} * width; }
  uint64_t bytes() const { return 3 * size() * sizeof(int64_t); }

  uint64_t step = 0;
  uint32_t rows = 0;
  uint32_t seq_len = 0;
  uint32_t width = 0;
  Buffer buffer;
  std::vector<int32_t> cu_seqlens;  // Over the flattened rows; padding is a span of its own.
  uint32_t max_seqlen = 0;
  std::vector<Segment> segments;
  std::vector<SourceRows> counts;  // So that the consumer need not go through the segments.
  std::shared_ptr<const std::vector<std::string>> source_names;
  std::vector<Damage> damage;
  std::shared_ptr<BatchMedia> media;  // Null if the run has none.

  uint64_t loss_tokens = 0;                    // In the values.
  std::optional<uint64_t> global_loss_tokens;  // Of all ranks, if they were asked for.
  uint64_t over_long = 0;                      // Documents that start here and pass their row.
  uint64_t attention_cost = 0;
  Duration ready_after{};  // From when a thread turned to it.
};

struct BatchStyle {
  int64_t pad_id = 0;
  bool shifted_labels = false;
  bool masks_damage = false;
  ContextSlice context;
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
  Balancing balancing;
};

// The rank's own, under `balance`. It packs the windows of all the step's rows.
std::vector<RowToRead> balanced_rows(const StepToRead& step);

// Writes all of a batch whose shape, buffer and any media are set.
void fill_batch(std::span<const RowToRead> rows, const BatchStyle& style, Batch& batch);

}  // namespace headrace
