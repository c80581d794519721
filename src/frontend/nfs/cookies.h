// A client goes on with a listing from an entry's cookie, which is a hash of its name. So a cookie
// means the same on every gateway, whatever has been added or removed since.
#pragma once

#include <mutex>
#include <unordered_map>

#include "volume/tables.h"

namespace headrace::nfs {

// 0 starts a listing, and the next two are those of "." and "..".
inline constexpr uint64_t kFirstCookie = 3;

uint64_t cookie_of(std::string_view name);

// The way back. Thread-safe.
class Cookies {
 public:
  void remember(const std::string& name);

  // One that it has forgotten costs a search of the directory, and then of what has been removed
  // from it. Refuses with EIO.
  std::string name_of(const volume::Tables& tables, volume::Id directory, uint64_t cookie);

 private:
  std::mutex mutex_;
  std::unordered_map<uint64_t, std::string> recent_;
  std::unordered_map<uint64_t, std::string> older_;
  size_t recent_bytes_ = 0;
};

}  // namespace headrace::nfs
