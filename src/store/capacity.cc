#include "store/capacity.h"

#include <sys/statvfs.h>

#include <cerrno>
#include <filesystem>

#include "base/error.h"
#include "store/innermost.h"

namespace headrace {

std::optional<Capacity> capacity_of(const Place& place) {
  if (const auto* gauge = dynamic_cast<const Gauge*>(&innermost(*place.store)))
    return gauge->capacity(place.key);
  if (place.is_remote()) return std::nullopt;
  return capacity_of_path(place.key);
}

Capacity capacity_of_path(const std::string& path) {
  struct statvfs found = {};
  for (std::filesystem::path at = path; ::statvfs(at.c_str(), &found) != 0; at = at.parent_path()) {
    if ((errno != ENOENT && errno != ENOTDIR) || !at.has_relative_path())
      throw system_error(errno, "find the free space", path);
  }
  return {.total_bytes = found.f_blocks * found.f_frsize,
          .free_bytes = found.f_bavail * found.f_frsize};
}

}  // namespace headrace
