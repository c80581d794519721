// Writes one shard: a Megatron pair, its origins and its checksums.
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
  ShardWriter(const Place& folder, size_t number, TokenType type);

  // `stored` is the document's tokens, in the shard's type.
  void add(std::string_view stored, RecordAt origin);

  size_t documents() const { return lengths_.size(); }
  uint64_t token_bytes() const { return token_bytes_; }

  ShardInfo finish();

 private:
  void flush();

  Place prefix_;
  TokenType type_;
  size_t width_;
  std::unique_ptr<Writer> tokens_;
  Checksummer tokens_checksummer_;
  std::string buffer_;
  uint64_t token_bytes_ = 0;
  std::vector<uint32_t> lengths_;
  OriginsBuilder origins_;
};

}  // namespace headrace
