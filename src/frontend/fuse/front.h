// How a mount reads a file that is not being written: with read-ahead, through the host cache and
// the cluster. Those know it by its path, as they do for the loader and for intents.
#pragma once

#include "cache/host_cache.h"
#include "frontend/fuse/mount.h"
#include "store/read_ahead.h"
#include "volume/volume.h"

namespace headrace::fuse {

// Thread-safe.
class Front {
 public:
  explicit Front(const Settings& settings);

  // Whatever goes wrong with a path or with the nodes, `direct` has the bytes.
  std::shared_ptr<Reader> open(const volume::Tables& tables, const volume::Inode& file,
                               std::shared_ptr<Reader> direct);

 private:
  // It may be a few seconds old. That costs speed at worst, since a version names its inode.
  std::optional<std::string> directory_of(const volume::Tables& tables, const volume::Inode& file);

  std::string root_;
  Opener opener_;
  bool has_cluster_;
  std::shared_ptr<HostCache> cache_;
  ReadAhead read_ahead_;

  std::mutex mutex_;
  std::map<volume::Id, std::optional<std::string>> directories_;
  Clock::time_point cleared_at_ = Clock::now();
};

}  // namespace headrace::fuse
