// One checkpoint's folder, open for reading.
#pragma once

#include "base/buffer_pool.h"
#include "base/process.h"
#include "checkpoint/holds.h"
#include "checkpoint/manifest.h"
#include "checkpoint/shard.h"

namespace headrace::checkpoint {

// A box of a tensor, whatever the boxes that it was saved in.
struct Want {
  size_t entry = 0;
  Box box;
  std::span<char> into;
  uint64_t offset = 0;  // Of the first byte for `into`, in the box's row-major order.
};

// Thread-safe. Damage throws kCorrupt and names the file and a tensor. If retention takes the
// checkpoint from a reader that has no lease, that reader gets kNotFound.
class Checkpoint {
 public:
  // With a `lease`, retention leaves it alone for as long as this lives, provided that the folder
  // is among its commits and may be written to.
  explicit Checkpoint(Place folder, std::optional<Duration> lease = kDefaultLease);

  const Place& folder() const { return folder_; }
  const Manifest& manifest() const { return manifest_; }
  const ReadCounts& counts() const { return counts_; }

  // After a failure, each byte of a target is either as it was or as it was saved.
  void read(std::span<const Want> wants);

  // JSON.
  std::string own_values(uint32_t rank);

  // Reads one of `parts` equal shares of the files, and returns what is wrong with each.
  std::vector<std::string> verify(uint32_t part, uint32_t parts, const Progress& progress);

 private:
  using ShardKey = std::pair<std::string, uint32_t>;  // Group and rank.

  std::string read_whole(std::string_view name);
  std::shared_ptr<const Shard> open_shard(const ShardKey& key, const std::string& tensor);
  // Runs `action`, and tells a removed checkpoint from a damaged one if a file is not there.
  void explain_absence(const std::function<void()>& action) const;

  Place folder_;
  std::unique_ptr<Lease> lease_;
  ReadCounts counts_;
  Manifest manifest_;
  BufferPool buffers_{256 * kMiB};
  std::mutex mutex_;
  std::map<ShardKey, std::shared_ptr<const Shard>> shards_;
};

}  // namespace headrace::checkpoint
