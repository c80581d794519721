// The pages that one process used last. They spare small reads the disk, and stand in for it when
// it fails.
#pragma once

#include <list>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "cache/page.h"

namespace headrace {

// Thread-safe. Its calls are like DiskCache's.
class MemoryCache {
 public:
  explicit MemoryCache(uint64_t capacity_bytes) : most_pages_(capacity_bytes / kPageBytes) {}

  // Any range of bytes, if all of it is here.
  bool read_all(ObjectId object, uint64_t offset, std::span<char> out);
  void read(ObjectId object, uint64_t first_page, std::span<char> bytes,
            std::vector<bool>& present);
  void write(ObjectId object, uint64_t first_page, std::string_view bytes);
  void forget(ObjectId object, Interval pages);

 private:
  using Key = std::pair<ObjectId, uint64_t>;
  struct Hash {
    size_t operator()(const Key& key) const { return key.first.version + key.second; }
  };
  using Pages = std::list<std::pair<Key, std::string>>;

  const std::string* use(const Key& key);

  uint64_t most_pages_;
  std::mutex mutex_;
  Pages pages_;  // The last used first.
  std::unordered_map<Key, Pages::iterator, Hash> index_;
};

}  // namespace headrace
