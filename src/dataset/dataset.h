// Reads a dataset in place: a prepared folder, an indexed one, a bare Megatron pair or a folder of
// MDS shards.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "dataset/lengths.h"
#include "dataset/manifest.h"
#include "dataset/megatron_index.h"
#include "store/place.h"

namespace headrace {

class MdsMap;

struct Shard {
  CheckedFile tokens;
  MegatronIndex index;
  CheckedFile mask;  // Only if the dataset has masks. Bit i is for token i of this shard.
  // Only for MDS, where `tokens` and `index` are views of the shard's file.
  std::shared_ptr<const MdsMap> map;
};

// Thread-safe. Shards are opened when first used, and never written to.
class Dataset final : public Lengths {
 public:
  // The tokens of a range that lie in one shard.
  struct Extent {
    size_t shard = 0;
    Interval tokens;  // Among all the dataset's.
    Interval bytes;   // In the shard's .bin.
  };

  // `place` is a folder with a manifest or an MDS index, or a pair's prefix, .bin or .idx. The
  // `opener` is for an indexed dataset whose pairs lie in another store.
  explicit Dataset(const Place& place, const Opener& opener = {});

  const Place& place() const { return place_; }
  // Made up for a bare pair or MDS folder.
  const Manifest& manifest() const { return manifest_; }
  bool has_checksums() const { return has_checksums_; }
  bool has_masks() const { return manifest_.chat.has_value(); }
  uint64_t documents() const { return first_documents_.back(); }
  uint64_t tokens() const { return first_tokens_.back(); }
  // Names the content, wherever it lies. With no checksums it covers the sizes and samples only.
  const std::string& fingerprint() const { return fingerprint_; }

  // Checks that the shard's files have the sizes and the header that the manifest gives.
  const Shard& shard(size_t number) const;
  // Finds missing or cut files among the first `count` shards, as far as that is quick.
  void check_shards(size_t count) const;
  // The prefix of the shard's .bin and .idx, or its MDS file.
  const Place& pair_of(size_t shard) const { return pairs_[shard]; }
  // The shard's files that may lie outside the dataset's folder. The first has its tokens.
  std::vector<Place> files_of(size_t shard) const;
  // The bytes of that file which reading `extent` takes.
  Interval stored_bytes(const Extent& extent) const;
  // One of the pairs that lie in a remote store, if any does.
  const Place* remote_pair() const { return remote_pair_; }
  size_t shard_of_document(uint64_t document) const;
  uint64_t first_document_of(size_t shard) const { return first_documents_[shard]; }
  CheckedFile open_origins(size_t shard) const;

  DocumentStarts of_documents(Interval documents) const override;
  DocumentStarts covering(Interval tokens) const override;

  std::vector<Extent> extents(Interval tokens) const;
  std::vector<int64_t> read_document(uint64_t document) const;
  // 1 for each token that carries loss. With no masks, all do.
  std::vector<uint8_t> read_mask(uint64_t document) const;

 private:
  void open_manifest(const ObjectInfo& file);
  void open_bare_pair(const Place& prefix);
  void open_bare_mds(const Place& index);
  void find_pairs(const Opener& opener);
  std::shared_ptr<Reader> open_sized(const Place& file, uint64_t expected_bytes) const;
  std::shared_ptr<const MdsMap> open_map(size_t number) const;
  std::unique_ptr<const Shard> open_shard(size_t number) const;
  CheckedFile::Checksums checksums_of(size_t shard) const;
  Interval tokens_of(uint64_t document) const;
  void append_starts(size_t shard, Interval documents, DocumentStarts& result) const;

  Place place_;
  Manifest manifest_;
  bool has_checksums_ = true;
  std::string fingerprint_;
  // By shard, with the totals at the end.
  std::vector<uint64_t> first_documents_{0};
  std::vector<uint64_t> first_tokens_{0};

  std::vector<Place> pairs_;
  const Place* remote_pair_ = nullptr;

  mutable std::mutex mutex_;
  mutable std::condition_variable opened_;
  mutable std::vector<std::unique_ptr<const Shard>> shards_;
  mutable std::set<size_t> opening_;
  mutable std::map<std::string, ObjectInfo> listed_;  // Files that open with no request.
};

// The prefix of the Megatron pair that `place` names, if there is one. Half a pair is an error.
std::optional<Place> find_pair(const Place& place);

}  // namespace headrace
