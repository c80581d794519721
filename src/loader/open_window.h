// A window that rows are being read from: its packing, and those of its blocks that are in memory.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "base/buffer_pool.h"
#include "loader/mask.h"
#include "loader/sources.h"

namespace headrace {

// What all the windows of one loader hold. Packings come first: a window without its tokens is a
// few times slower, and one that has to be packed again for each row a hundred times.
struct WindowMemory {
  explicit WindowMemory(uint64_t bytes)
      : limit_bytes(bytes), blocks(bytes / 8, remote_limit_bytes()) {}

  uint64_t used_bytes() const { return packing_bytes + promised_bytes + blocks.held_bytes(); }
  bool has_room_for_tokens(uint64_t bytes) const { return used_bytes() + bytes <= limit_bytes / 2; }
  // A remote window without its tokens is far slower still.
  uint64_t remote_limit_bytes() const { return limit_bytes / 4 * 3; }
  bool has_room_for_remote(uint64_t bytes) const {
    return used_bytes() + bytes <= remote_limit_bytes();
  }

  uint64_t limit_bytes;
  std::atomic<uint64_t> packing_bytes{0};
  std::atomic<uint64_t> promised_bytes{0};  // For blocks that are being fetched.
  BufferPool blocks;
  std::atomic<uint64_t> cached_bytes{0};  // Of the windows that rely on the host cache.
};

// Thread-safe. It is packed by the first thread that needs it.
//
// A block's first few pieces are read by themselves, so a first batch reads little. A block that is
// used more is read whole, if memory allows: one large read costs as much as a few dozen small.
class OpenWindow {
 public:
  // Where a prefetcher puts the tokens of a remote window.
  enum class Supply : std::uint8_t {
    kOnDemand,  // Nowhere.
    kPieces,    // In the cache, row by row.
    kCache,     // In the cache, all of them.
    kMemory,    // Here.
  };

  OpenWindow(Window window, std::shared_ptr<const Source> source,
             std::shared_ptr<WindowMemory> memory);
  ~OpenWindow();
  OpenWindow(const OpenWindow&) = delete;
  OpenWindow& operator=(const OpenWindow&) = delete;

  std::span<const Piece> row(uint64_t number);
  // Of all its rows, once `row` has been called.
  std::span<const Piece> pieces() const { return rows_.pieces(); }
  // What `balance` goes by.
  uint64_t cost_of_row(uint64_t number);

  const Source& source() const { return *source_; }

  // These are for the pieces that `row` has given.
  TokenType token_type() const { return type_; }
  // Whether the piece starts a document that is longer than a row.
  bool starts_over_long(const Piece& piece) const;
  // The piece's loss mask, in the window or in `scratch`. Null if all its tokens carry loss.
  const Mask* mask(const Piece& piece, Mask& scratch) {
    return has_masks_ ? read_mask(piece, scratch) : nullptr;
  }
  // The piece's verified tokens as they are stored, in the window or in `scratch`.
  const char* read(const Piece& piece, std::string& scratch);
  // The same if they are in memory, or else null.
  const char* peek(const Piece& piece);

  Supply supply() const { return supply_; }
  // `bytes` are about those of its tokens. kCache and kMemory are final.
  void set_supply(Supply supply, uint64_t bytes);
  // Counts its tokens among those that rely on the cache, as kCache does.
  void stock(uint64_t bytes);
  bool is_stocked() const { return cached_bytes_ > 0; }
  // How many times kPieces was set.
  uint32_t single_rows() const { return single_rows_; }
  // Packs the window.
  size_t count_blocks();
  // With kMemory, only once for each block, after that was set.
  void fetch_block(size_t number, Supply where);
  // Of media it fetches only what the index has, since a node may be the one to read the rest.
  void fetch_piece(const Piece& piece);

 private:
  struct Block {
    Interval tokens;
    Interval bytes;
    const CheckedFile* file = nullptr;
    const CheckedFile* mask_file = nullptr;
    std::atomic<uint32_t> uses{0};
    std::atomic<uint32_t> refetches{0};
    std::atomic<const char*> resident{nullptr};  // Its first token, in `buffer`.
    Buffer buffer;
    std::unique_ptr<const Mask> mask;  // Once it is resident.
  };

  void pack_once();
  void pack();
  std::vector<Piece> find_blocks();
  void add_blocks(const Dataset& dataset, Interval tokens);
  Block& block_of(const Piece& piece);
  Interval bytes_of(const Block& block, const Piece& piece) const;
  Interval shard_tokens_of(Interval bytes) const {
    return {bytes.begin / width_, bytes.end / width_};
  }
  const Mask* read_mask(const Piece& piece, Mask& scratch);
  void fetch(const Block& block, Interval bytes) const;
  const char* make_resident(Block& block);
  void redeem(uint64_t bytes);

  Window window_;
  std::shared_ptr<const Source> source_;
  std::shared_ptr<WindowMemory> memory_;

  std::mutex packing_mutex_;
  std::atomic<bool> packed_{false};
  bool has_masks_ = false;
  TokenType type_ = TokenType::kUint16;
  size_t width_ = 0;
  PackedRows rows_;
  std::vector<uint64_t> over_long_;  // Positions, rising.
  // Of media, once they are asked for.
  std::vector<uint64_t> costs_;
  std::vector<StoredRange> ranges_;
  std::deque<Block> blocks_;
  std::vector<uint64_t> block_ends_;
  uint64_t counted_bytes_ = 0;

  std::atomic<Supply> supply_{Supply::kOnDemand};
  std::atomic<uint64_t> promised_bytes_{0};
  uint64_t cached_bytes_ = 0;
  uint32_t single_rows_ = 0;
};

}  // namespace headrace
