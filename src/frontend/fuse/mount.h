// A volume as a file system of the kernel's.
#pragma once

#include "cache/options.h"
#include "cluster/settings.h"
#include "store/place.h"

namespace headrace::fuse {

struct Settings {
  std::string catalog;
  std::string volume;
  std::string path;    // The directory in it that becomes the root.
  std::string folder;  // Absolute.
  bool is_read_only = false;
  bool allows_others = false;
  bool collects_garbage = true;  // Unless it is read-only.
  Duration metadata_ttl = std::chrono::seconds(1);
  Duration lease = std::chrono::seconds(30);
  CacheOptions cache;
  std::string write_cache_dir;  // Empty for none.
  uint64_t write_cache_bytes = 16 * kGiB;
  uint64_t passthrough_bytes = 0;  // For whole copies; 0 for none. It must then be read-only.
  cluster::ClusterSettings cluster;
  Opener opener;  // With that catalog's volumes, and no cache or cluster.
};

// Returns once it has been unmounted, or SIGINT, SIGTERM or SIGHUP has made it unmount. `ready` is
// called on another thread, when the folder answers.
void serve(const Settings& settings, const std::function<void()>& ready);

using Serve = decltype(&serve);

}  // namespace headrace::fuse
