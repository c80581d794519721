// How a mount or a gateway reads a file that is not being written: with read-ahead, through the
// host cache and the cluster. Those know it by its path, as they do for the loader and for intents.
#pragma once

#include "cache/host_cache.h"
#include "store/read_ahead.h"
#include "volume/volume.h"

namespace headrace {

struct FrontSettings {
  CacheOptions cache;
  Opener opener;  // With the catalog's volumes, and any cluster.
  // Whether even the bytes of a local pool are asked of the nodes.
  bool prefers_nodes = false;
  uint64_t read_ahead_bytes = 256 * kMiB;
};

// Thread-safe.
class Front {
 public:
  explicit Front(const FrontSettings& settings);

  // Whatever goes wrong with a path or with the nodes, `direct` has the bytes.
  std::shared_ptr<Reader> open(const volume::Tables& tables, const volume::Inode& file,
                               std::shared_ptr<Reader> direct);

 private:
  // It may be a few seconds old. That costs speed at worst, since a version names its inode.
  std::optional<std::string> directory_of(const volume::Tables& tables, const volume::Inode& file);

  Opener opener_;
  bool prefers_nodes_;
  std::shared_ptr<HostCache> cache_;
  ReadAhead read_ahead_;

  std::mutex mutex_;
  std::map<std::pair<int64_t, volume::Id>, std::optional<std::string>> directories_;
  Clock::time_point cleared_at_ = Clock::now();
};

}  // namespace headrace
