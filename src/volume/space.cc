#include "volume/space.h"

#include <sys/statvfs.h>

#include <algorithm>

#include "volume/names.h"

namespace headrace::volume {
namespace {

// What is shown as free where nothing sets a limit.
constexpr Usage kPlenty{int64_t{1} << 50, int64_t{1} << 32};

}  // namespace

Space space_at(Volume& volume, Id inode) {
  const Id nearest = stat(volume, inode).quota;
  Quotas quotas = volume.tables().get(read_quotas);
  Space space{quotas[nearest].used, kPlenty};
  Usage& free = space.free;
  const std::string& pool = volume.description().pool;
  if (struct statvfs disk = {}; !has_scheme(pool) && ::statvfs(pool.c_str(), &disk) == 0)
    free.bytes = static_cast<int64_t>(disk.f_bavail * disk.f_frsize);
  for (auto outer = quotas.extract(nearest); outer; outer = quotas.extract(outer.mapped().parent)) {
    const auto& [parent, most, taken] = outer.mapped();
    if (most.bytes > 0) free.bytes = std::clamp<int64_t>(most.bytes - taken.bytes, 0, free.bytes);
    if (most.inodes > 0)
      free.inodes = std::clamp<int64_t>(most.inodes - taken.inodes, 0, free.inodes);
  }
  return space;
}

}  // namespace headrace::volume
