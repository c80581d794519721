// Puts samples into WebDataset tars, and gives their entries the new names and locations.
#pragma once

#include "prepare/media/raw_sample.h"

namespace headrace::media_index {

bool is_packed_name(std::string_view name);

class TarPacker {
 public:
  // A tar is finished before the sample that would take it past `shard_bytes`. With no `folder`,
  // nothing is written.
  TarPacker(std::optional<Place> folder, uint64_t shard_bytes)
      : folder_(std::move(folder)), shard_bytes_(shard_bytes) {}

  // `raw` has been examined.
  void add(RawSample& raw);
  void finish();

 private:
  std::string unique_key(const std::string& key);
  void append(std::string_view bytes);
  void append_part(const RawSample& raw, size_t part);

  std::optional<Place> folder_;
  uint64_t shard_bytes_;
  size_t shards_ = 0;
  uint64_t samples_ = 0;
  uint64_t bytes_ = 0;  // Of this tar.
  std::string last_key_;
  std::unique_ptr<Writer> writer_;
  std::string unwritten_;
};

}  // namespace headrace::media_index
