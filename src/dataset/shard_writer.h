// Writes one shard: a Megatron pair, its origins, any loss mask, and its checksums.
#pragma once

#include <memory>
#include <vector>

#include "dataset/origins.h"

namespace headrace {

// A shard's lengths and origins are held in memory until it is finished, so it is kept to this.
inline constexpr size_t kMostShardDocuments = size_t{1} << 21U;

// Dropped before `finish`, it leaves nothing behind.
class ShardWriter {
 public:
  ShardWriter(const Place& folder, size_t number, TokenType type, bool has_mask = false);

  // `stored` is the document's tokens, in the shard's type. In a shard with a mask, `loss` has a
  // byte for each of them, which is not 0 if the token carries loss.
  void add(std::string_view stored, RecordAt origin, std::string_view loss = {});

  size_t documents() const { return lengths_.size(); }
  uint64_t token_bytes() const { return token_bytes_; }

  ShardInfo finish();

 private:
  void add_to_mask(std::string_view loss);
  void flush(bool at_end);

  Place prefix_;
  TokenType type_;
  size_t width_;
  std::unique_ptr<Writer> tokens_;
  Checksummer tokens_checksummer_;
  std::string buffer_;
  uint64_t token_bytes_ = 0;
  std::vector<uint32_t> lengths_;
  OriginsBuilder origins_;
  std::unique_ptr<Writer> mask_;
  Checksummer mask_checksummer_;
  std::string mask_buffer_;
  uint64_t mask_bits_ = 0;
};

}  // namespace headrace
