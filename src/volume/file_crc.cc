#include "volume/file_crc.h"

#include "base/checksum.h"
#include "store/set/striping.h"
#include "volume/rows.h"

namespace headrace::volume {
namespace {

constexpr size_t kExtentsAtOnce = 512;

uint32_t with_zeros(uint32_t crc, uint64_t count) { return ~join_crc32c(~crc, 0, count); }

uint32_t with_piece(uint32_t crc, uint32_t piece, uint64_t bytes) {
  if (bytes % 4096 != 0) return join_crc32c(crc, piece, bytes);
  for (; bytes > 0; bytes -= 4096) crc = join_crc32c_4096(crc, 0);
  return crc ^ piece;
}

std::optional<uint32_t> with_extent(uint32_t crc, const Extent& extent, const Object& object) {
  const uint64_t piece = cell_bytes_of(object.size);
  const uint64_t end = extent.start + extent.length;
  if (object.is_foreign || extent.start % piece != 0 || (end % piece != 0 && end != object.size) ||
      object.sums.size() < divide_up(end, piece) * sizeof(uint32_t)) {
    return std::nullopt;
  }
  for (uint64_t at = extent.start; at < end; at += piece) {
    crc = with_piece(crc, load<uint32_t>(object.sums.data() + (at / piece * sizeof(uint32_t))),
                     std::min(piece, end - at));
  }
  return crc;
}

}  // namespace

std::optional<uint32_t> crc32c_of(const Tables& tables, const Contents& file) {
  const Extents all = file.extents.all();
  uint32_t crc = 0;
  uint64_t done = 0;
  for (size_t first = 0; first < all.size(); first += kExtentsAtOnce) {
    const auto some = std::span(all).subspan(first, std::min(kExtentsAtOnce, all.size() - first));
    std::set<Id> ids;
    for (const Extent& extent : some) ids.insert(extent.object);
    ids.erase(0);
    std::map<Id, Object> objects;
    if (!ids.empty()) objects = tables.get([&](Scope& scope) { return read_objects(scope, ids); });
    for (const Extent& extent : some) {
      crc = with_zeros(crc, extent.at - std::exchange(done, extent.end()));
      const std::optional<uint32_t> next =
          extent.object == 0 ? with_piece(crc, crc32c(extent.inline_bytes()), extent.length)
                             : with_extent(crc, extent, objects[extent.object]);
      if (!next) return std::nullopt;
      crc = *next;
    }
  }
  return with_zeros(crc, file.inode.size - done);
}

}  // namespace headrace::volume
