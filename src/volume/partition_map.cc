#include "volume/partition_map.h"

#include <algorithm>
#include <optional>

#include "db/turns.h"
#include "volume/tables.h"

namespace headrace::volume {

const Range& PartitionMap::add_range(int64_t volume, Id first, size_t server, Range::State state) {
  const size_t number = ranges.size();
  // Another server may also hold another catalog's volumes, whose ids are the same.
  const std::string prefix =
      server == 0 ? fmt::format("v{}_{}_", volume, number) : fmt::format("{}_{}_", token, number);
  const Range* home = home_of(server);
  Range range{number, first, kEndOfIds, prefix, server, home == nullptr ? prefix : home->prefix,
              state};
  if (number > 0) ranges.back().end = first;
  return ranges.emplace_back(std::move(range));
}

const Range* PartitionMap::home_of(size_t server) const {
  const auto found = std::ranges::find(ranges, server, &Range::server);
  return found == ranges.end() ? nullptr : &*found;
}

Partitions::Partitions(std::shared_ptr<db::Database> catalog, int64_t volume,
                       const std::vector<Id>& firsts)
    : catalog_(std::move(catalog)), volume_(volume), maps_(1), known_(&maps_.back()) {
  maps_.back().servers.push_back({.database = catalog_});
  for (const Id first : firsts) maps_.back().add_range(volume, first, 0, Range::State::kOpen);
  current();
}

const PartitionMap& Partitions::recent() {
  return catalog_->is_sqlite() || since(asked_at_) < kMapLasts ? known() : current();
}

const PartitionMap& Partitions::current() {
  if (catalog_->is_sqlite()) return known();
  std::optional<PartitionMap> newer;
  Clock::time_point asked_at;
  persist([&] {
    const db::Precedence since_the_caller_may_have_a_turn;
    asked_at = Clock::now();
    catalog_->read([&](db::Transaction& transaction) {
      if (!transaction
               .query("SELECT 1 FROM volume_maps WHERE volume = $1 AND version > $2",
                      {volume_, known().version})
               .empty()) {
        newer = read(transaction);
      }
    });
  });
  const std::lock_guard lock(mutex_);
  if (newer && newer->version > known().version) {
    if (newer->servers.size() == known().servers.size()) newer->federation = known().federation;
    known_ = &maps_.emplace_back(std::move(*newer));
  }
  asked_at_ = std::max(asked_at_.load(), asked_at);
  return known();
}

PartitionMap Partitions::read(db::Transaction& transaction) const {
  const auto damaged = [&](std::string_view table) {
    return Error(Code::kCorrupt, "{}: the rows of volume {} in {} are damaged", catalog_->name(),
                 volume_, table);
  };
  const db::Row head =
      transaction
          .query("SELECT version, token, split_at FROM volume_maps WHERE volume = $1", {volume_})
          .at(0);
  PartitionMap map{head.integer(0), head.text(1), static_cast<uint64_t>(head.integer(2))};
  if (!map.token.starts_with('p') ||
      map.token.find_first_not_of("p0123456789abcdef") != std::string::npos)
    throw damaged("volume_maps");
  std::vector<std::shared_ptr<db::Database>> databases;
  for (const db::Row& row :
       transaction.query("SELECT number, url, capacity_bytes FROM volume_servers WHERE volume = $1 "
                         "ORDER BY number",
                         {volume_})) {
    if (row.integer(0) != std::ssize(databases) || databases.size() == db::kMostServers)
      throw damaged("volume_servers");
    databases.push_back(databases.empty() ? catalog_ : catalog_->peer(row.text(1)));
    map.servers.push_back({row.text(1), static_cast<uint64_t>(row.integer(2)), databases.back()});
  }
  for (const db::Row& row :
       transaction.query("SELECT number, first, server, state FROM volume_ranges WHERE volume = $1 "
                         "ORDER BY number",
                         {volume_})) {
    if (row.integer(0) != std::ssize(map.ranges) || row.integer(2) < 0 ||
        row.integer(2) >= std::ssize(databases) || row.integer(3) < 0 || row.integer(3) > 2) {
      throw damaged("volume_ranges");
    }
    map.add_range(volume_, row.integer(1), row.integer(2),
                  static_cast<Range::State>(row.integer(3)));
  }
  if (map.ranges.empty()) throw damaged("volume_ranges");
  if (databases.size() > 1)
    map.federation = std::make_shared<db::Federation>(map.token, std::move(databases));
  return map;
}

}  // namespace headrace::volume
