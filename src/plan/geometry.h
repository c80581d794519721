// Divides one epoch of one source into windows.
//
// A block is a stretch of the source. A keyed permutation orders the blocks, and a run of them is a
// window, whose documents are packed together. Blocks are measured in tokens, on a grid that moves
// each epoch, so that windows are equal and need not be read to be counted. Where rows have to be
// counted anyway, as `whole` packing and filters need, blocks are measured in documents, and
// windows keep their blocks from epoch to epoch so that they are counted only once.
#pragma once

#include <span>
#include <vector>

#include "base/random.h"
#include "dataset/lengths.h"
#include "plan/packing.h"
#include "plan/treatment.h"

namespace headrace {

class Geometry {
 public:
  // `key` is the source's. The sizes follow the row length at the start of the epoch.
  Geometry(const Treatment& treatment, const SourceFacts& facts, uint64_t key, uint64_t epoch);

  bool is_by_documents() const { return is_by_documents_; }
  uint64_t documents() const { return documents_; }
  uint64_t source_key() const { return source_key_; }
  uint64_t epoch() const { return epoch_; }
  uint64_t epoch_key() const { return epoch_key_; }

  // All windows are equal but the last, which also takes the remainder.
  uint64_t windows() const { return windows_; }
  uint64_t blocks_in_window() const { return windows_ == 1 ? 1 : window_blocks_; }

  // By documents, it is an estimate.
  uint64_t tokens_in(Interval windows) const;
  // What a window of a new epoch would hold, under `treatment`.
  uint64_t usual_tokens(const Treatment& treatment) const;
  // Not for packings that keep documents whole.
  uint64_t rows_for(uint64_t tokens, uint32_t seq_len) const;

  // The windows' blocks, sorted, and joined where they touch: tokens or documents.
  std::vector<Interval> stretches(std::span<const Interval> windows) const;

  // The windows' documents, cut at the edges of their blocks, in the source's order.
  std::vector<Piece> pieces(std::span<const Interval> windows, const Lengths& lengths) const;

  // The windows that hold a document with these tokens.
  std::vector<uint64_t> windows_of(uint64_t document, Interval tokens) const;

 private:
  Packing packing_;
  bool is_by_documents_;
  uint64_t source_key_;
  uint64_t epoch_;
  uint64_t epoch_key_;
  uint64_t tokens_;
  uint64_t documents_;
  uint64_t units_;  // Tokens or documents.
  uint64_t block_units_ = 0;
  uint64_t window_blocks_ = 0;
  uint64_t windows_ = 0;
  uint64_t grid_offset_ = 0;
  Permutation blocks_{1, 0};
};

}  // namespace headrace
