// The folder of a host's write cache, where new objects wait for their pool.
#pragma once

#include <atomic>

#include "volume/pools/members.h"

namespace headrace::volume {

struct WriteCacheOptions {
  std::string dir;
  uint64_t most_bytes = 0;
};

// Thread-safe.
class CacheFolder {
 public:
  // Throws kExists if another process uses it for this volume.
  CacheFolder(const Members& members, const WriteCacheOptions& options);

  // The folder of the cache with that name. Throws kNotFound if it is another host's.
  static Place find(const Members& members, const std::string& name);

  static bool has(const Members& members, const std::string& name, const Object& object);

  // "HOST:DIR"
  const std::string& name() const { return name_; }
  const Place& folder() const { return folder_; }

  // Durably. False if it is full or has failed.
  bool try_put(const std::string& location, std::string_view bytes);
  void remove(const std::string& location, uint64_t bytes);

 private:
  std::string name_;
  Place folder_;
  std::shared_ptr<void> claim_;
  uint64_t most_bytes_;
  std::atomic<uint64_t> bytes_{0};
};

}  // namespace headrace::volume
