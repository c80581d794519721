#include "volume/pools/object_scan.h"

namespace headrace::volume {
namespace {

constexpr size_t kPage = 2048;

std::vector<Placed> placed_in(const db::Rows& rows) {
  std::vector<Placed> page;
  for (const db::Row& row : rows) {
    try {
      if (row.integer(4) != 0) continue;
      page.push_back({static_cast<Id>(row.integer(0)), static_cast<uint64_t>(row.integer(1)),
                      row.integer(2) > 0, Placement::decode(row.text(3))});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): see the header.
    }
  }
  return page;
}

}  // namespace

uint64_t Placed::stored_bytes() const {
  uint64_t bytes = 0;
  for (unsigned shard = 0; shard < placement.holdings.size(); ++shard)
    bytes += placement.holdings[shard] ? Striping{placement.scheme, size}.shard_bytes(shard) : 0;
  return bytes;
}

void scan_objects(const Tables& tables,
                  const std::function<bool(const std::vector<Placed>&)>& visit, Id first) {
  for (const Range& range : tables.ranges()) {
    for (Id next = std::max(first, range.first); next < range.end;) {
      check_interrupt();
      const db::Rows rows = tables.get([&](Scope& scope) {
        return scope.range(range.number)
            .query(
                "SELECT id, size, live, version, is_foreign FROM @objects WHERE id >= $1 "
                "ORDER BY id LIMIT $2",
                {next, kPage});
      });
      const std::vector<Placed> page = placed_in(rows);
      if (!page.empty() && !visit(page)) return;
      next = rows.size() < kPage ? range.end : rows.back().integer(0) + 1;
    }
  }
}

}  // namespace headrace::volume
