// Takes a process's uploads on a local disk, and passes them to the first pool behind its back.
// Until then their commits are only as durable as that disk, and other hosts must wait to read
// them.
#pragma once

#include "volume/pools/cache_folder.h"
#include "volume/pools/repair.h"

namespace headrace::volume {

// It also drains what an earlier process has left there. The volume must outlive it.
class WriteCache {
 public:
  WriteCache(Volume& volume, const WriteCacheOptions& options);
  ~WriteCache();
  WriteCache(const WriteCache&) = delete;
  WriteCache& operator=(const WriteCache&) = delete;

  // Takes no more, and drains all that has been committed. Throws if any of that is left.
  Tended finish();

 private:
  Tended drain();
  Mended drain_one(const Mender& mender, const Stored& file) const;

  Volume& volume_;
  std::shared_ptr<CacheFolder> folder_;
  std::mutex mutex_;
  Tended total_;
  Ticker ticker_;
};

}  // namespace headrace::volume
