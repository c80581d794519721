// Packs pieces of documents into rows. It sees lengths only.
#pragma once

#include <span>
#include <vector>

#include "dataset/lengths.h"
#include "plan/recipe.h"

namespace headrace {

class PackedRows {
 public:
  PackedRows() = default;
  PackedRows(std::vector<Piece> pieces, std::vector<uint32_t> starts)
      : pieces_(std::move(pieces)), starts_(std::move(starts)) {}

  size_t size() const { return starts_.size() - 1; }
  std::span<const Piece> operator[](size_t row) const {
    return std::span(pieces_).subspan(starts_[row], starts_[row + 1] - starts_[row]);
  }
  // Of all the rows, one after another.
  std::span<const Piece> pieces() const { return pieces_; }
  void append(const PackedRows& more);
  uint64_t memory_bytes() const {
    return (pieces_.size() * sizeof(Piece)) + (starts_.size() * sizeof(uint32_t));
  }

 private:
  std::vector<Piece> pieces_;
  std::vector<uint32_t> starts_{0};
};

// The rows that `whole` packing needs. It depends on the lengths alone, not on their order.
uint64_t count_whole_rows(std::span<const Piece> pieces, uint32_t seq_len);

// Exactly `rows` rows, shuffled by `key`, that hold every token once. There must be room for the
// tokens, and for kWhole `rows` must be `count_whole_rows`. No piece may be empty.
//
// kBestFit and kWhole cut a piece longer than a row into whole rows and a rest, and put the others,
// longest first, each in the tightest gap. kBestFit also cuts the few that then fit nowhere.
PackedRows pack(std::vector<Piece> pieces, Packing packing, uint32_t seq_len, uint64_t rows,
                uint64_t key);

// Each piece has a row in the shortest bucket that holds it; one longer than the longest is cut.
// Unless `one_per_row`, a row with over an eighth left takes a second, shorter piece. The counts
// depend on the lengths alone. The rows are in the order of their buckets, and shuffled in each.
std::vector<uint64_t> count_bucket_rows(std::span<const Piece> pieces, const Buckets& buckets);
PackedRows pack_buckets(std::vector<Piece> pieces, const Buckets& buckets, uint64_t key);

}  // namespace headrace
