#include "volume/space.h"

#include <sys/statvfs.h>

#include <algorithm>

#include "volume/names.h"
#include "volume/pools/members.h"

namespace headrace::volume {
namespace {

// What is shown as free where nothing sets a limit.
constexpr Usage kPlenty{int64_t{1} << 50, int64_t{1} << 32};

// Members may share a file system. A remote one is not asked, since `df` must not wait.
std::optional<int64_t> free_bytes_of(const PoolSpec& pool) {
  std::map<uint64_t, uint64_t> by_disk;
  for (const MemberSpec& member : pool.members) {
    if (!member.is_active()) continue;
    if (has_scheme(member.place)) return std::nullopt;
    if (struct statvfs disk = {}; ::statvfs(member.place.c_str(), &disk) == 0)
      by_disk[disk.f_fsid] = disk.f_bavail * disk.f_frsize;
  }
  if (by_disk.empty()) return std::nullopt;
  uint64_t bytes = 0;
  for (const auto& [disk, free] : by_disk) bytes += free;
  return bytes / pool.scheme.shards() * pool.scheme.data;
}

}  // namespace

Space space_at(Volume& volume, Id inode) {
  const Id nearest = stat(volume, inode).quota;
  Quotas quotas = volume.tables().get(read_quotas);
  Space space{quotas[nearest].used, kPlenty};
  Usage& free = space.free;
  free.bytes = free_bytes_of(volume.pool()->members().layout()->pools[0]).value_or(free.bytes);
  for (auto outer = quotas.extract(nearest); outer; outer = quotas.extract(outer.mapped().parent)) {
    const auto& [parent, most, taken] = outer.mapped();
    if (most.bytes > 0) free.bytes = std::clamp<int64_t>(most.bytes - taken.bytes, 0, free.bytes);
    if (most.inodes > 0)
      free.inodes = std::clamp<int64_t>(most.inodes - taken.inodes, 0, free.inodes);
  }
  return space;
}

}  // namespace headrace::volume
