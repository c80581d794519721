// The media of one rank's batches: placed in their rows, decoded within a budget of memory, and
// replaced by rule where they cannot be.
#pragma once

#include "loader/batch.h"
#include "loader/media/decoder.h"
#include "loader/options.h"

namespace headrace {

// Thread-safe.
class MediaFeed {
 public:
  // Null if the run has no media.
  static std::unique_ptr<MediaFeed> make(const OpenRecipe& recipe, const Run& run,
                                         const LoaderOptions& options, const BatchStyle& style);
  MediaFeed(const OpenRecipe& recipe, const LoaderOptions& options, const BatchStyle& style);

  // The length of a row, if each sample has its own.
  std::optional<uint32_t> row_tokens() const { return row_tokens_; }

  // Gives `batch` its media, and notes its damage. Batches are numbered from 0 by their `turn`, and
  // each waits for room after those before it.
  void build(uint64_t turn, std::span<const RowToRead> rows, Batch& batch);

  // The consumer asks for a batch, and has taken one.
  void note_asking() { decoder_.note_asking(); }
  void note_taken(const Batch& batch);

 private:
  void admit(uint64_t turn, uint64_t bytes);

  BatchStyle style_;
  std::optional<uint32_t> row_tokens_;
  std::array<std::optional<Stack>, 3> stacks_;  // As they are with no items.
  std::array<uint8_t, media::kModalities> sees_{};
  uint64_t limit_bytes_;
  BufferPool buffers_;

  std::mutex mutex_;
  std::condition_variable moved_;
  uint64_t next_turn_ = 0;
  uint64_t held_bytes_ = 0;

  Decoder decoder_;
};

}  // namespace headrace
