// One checkpoint's folder, open for reading.
#pragma once

#include "base/buffer_pool.h"
#include "base/process.h"
#include "checkpoint/holds.h"
#include "checkpoint/manifest.h"
#include "checkpoint/shard.h"
#include "intent/kept_intent.h"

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
  using ShardKey = std::pair<std::string, uint32_t>;  // Group and rank.

  // With a `lease`, retention leaves it alone for as long as this lives, provided that the folder
  // is among its commits and may be written to. `is_committed` spares asking whether it is.
  explicit Checkpoint(Place folder, std::optional<Duration> lease = kDefaultLease,
                      bool is_committed = false);

  const Place& folder() const { return folder_; }
  bool is_far() const { return is_far_; }
  const Manifest& manifest() const { return manifest_; }
  const ReadCounts& counts() const { return counts_; }

  // So many ranks are about to read as this one will. The nodes are then told which files.
  void expect_readers(uint32_t ranks) { readers_ = ranks; }

  // After a failure, each byte of a target is either as it was or as it was saved.
  void read(std::span<const Want> wants);

  // It stays open. An error names the `tensor` that it is needed for.
  std::shared_ptr<const Shard> shard(const ShardKey& key, const std::string& tensor);

  // JSON.
  std::string own_values(uint32_t rank);

  // Reads one of `parts` equal shares of the files, and returns what is wrong with each.
  std::vector<std::string> verify(uint32_t part, uint32_t parts, const Progress& progress);

 private:
  // An attempt's files are written once, so a node may answer for them; but only the first time, in
  // case one has been mended since.
  template <typename Read>
  auto sealed_then_fresh(const Read& read) const;
  std::string read_whole(const Open& open, std::string_view name);
  std::shared_ptr<const Shard> open_shard(const ShardKey& key, const std::string& tensor);
  void announce(std::span<const Want> wants);
  // Runs `action`, and tells a removed checkpoint from a damaged one if a file is not there.
  void explain_absence(const std::function<void()>& action) const;

  Place folder_;
  bool is_far_;
  std::unique_ptr<Lease> lease_;
  ReadCounts counts_;
  Manifest manifest_;
  BufferPool buffers_{256 * kMiB};
  std::mutex mutex_;
  std::map<ShardKey, std::shared_ptr<const Shard>> shards_;
  uint32_t readers_ = 0;
  std::map<std::string, std::unique_ptr<KeptIntent>> announced_;  // By group.
};

}  // namespace headrace::checkpoint
