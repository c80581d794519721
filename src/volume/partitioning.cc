#include "volume/partitioning.h"

#include <algorithm>

#include "base/process.h"
#include "base/random.h"
#include "base/text.h"
#include "volume/schema.h"

namespace headrace::volume {
namespace {

using State = Range::State;

void require_postgres(const Tables& tables) {
  if (!tables.database().is_sqlite()) return;
  throw Error(Code::kUsage, "{}: a volume in SQLite has no partitions", tables.database().name())
      .with_hint("move it to PostgreSQL with `headrace volume dump` and `load`");
}

// One at a time. `change` is given the map as it is, and says whether it has changed it.
void change_map(const Tables& tables,
                const std::function<bool(Scope&, const PartitionMap&)>& change) {
  require_postgres(tables);
  if (tables.partitions().current().version == 0) {
    tables.transact({}, [&](Scope& scope) {
      db::Transaction& catalog = scope.transaction();
      catalog.post("INSERT INTO volume_maps VALUES ($1, 1, $2, $3) ON CONFLICT DO NOTHING",
                   {tables.volume(), "p" + random_id().substr(0, 16), kDefaultSplitAt});
      catalog.post("INSERT INTO volume_servers VALUES ($1, 0, '', $2) ON CONFLICT DO NOTHING",
                   {tables.volume(), kDefaultCapacityBytes});
    });
  }
  tables.transact({}, [&](Scope& scope) {
    db::Transaction& catalog = scope.transaction();
    if (catalog.query("SELECT 1 FROM volume_maps WHERE volume = $1 FOR UPDATE", {tables.volume()})
            .empty()) {
      throw Error(Code::kNotFound, "the volume {} has been removed", quote(tables.name()));
    }
    if (change(scope, tables.partitions().current())) {
      catalog.post("UPDATE volume_maps SET version = version + 1 WHERE volume = $1",
                   {tables.volume()});
    }
  });
  tables.partitions().current();
}

// Nobody draws beyond the horizon, but a volume that has come from a dump may have ids there.
void announce_range(Scope& scope, PartitionMap map, size_t server) {
  const Range& last = map.ranges.back();
  const Id drawn =
      scope.range(last.number).query("SELECT next_id FROM @counter").at(0).integer(0) + kRoot + 1;
  const Id first = last.first + (((drawn / kRangeIds) + 1) * kRangeIds);
  const int64_t volume = scope.tables().volume();
  create_range(scope.on(server), map.add_range(volume, first, server, State::kAnnounced));
  scope.transaction().post("INSERT INTO volume_ranges VALUES ($1, $2, $3, $4, 0)",
                           {volume, map.ranges.size() - 1, first, server});
}

// Room alone would send all the ranges that fill up together, and so all new work, to one server.
size_t roomiest_server(const PartitionMap& map, size_t replaced) {
  size_t best = 0;
  int64_t most = INT64_MIN;
  for (size_t server = 0; server < map.servers.size(); ++server) {
    const int64_t sharers =
        1 + std::ranges::count_if(map.ranges, [&](const Range& range) {
          return range.server == server && range.state != State::kFull && range.number != replaced;
        });
    const auto room =
        static_cast<int64_t>(map.servers[server].capacity_bytes - used_bytes(map.servers[server]));
    const int64_t share = room > 0 ? room / sharers : room;
    if (share > most) std::tie(best, most) = std::tie(server, share);
  }
  return best;
}

void split(const Tables& tables, size_t number,
           const std::function<bool(const PartitionMap&)>& is_due) {
  const PartitionMap& before = tables.partitions().current();
  if (before.ranges.size() < kMostRanges && is_due(before)) {
    const size_t server = roomiest_server(before, number);
    change_map(tables, [&](Scope& scope, const PartitionMap& map) {
      if (map.ranges.size() == kMostRanges || !is_due(map)) return false;
      scope.transaction().post(
          "UPDATE volume_ranges SET state = 2 WHERE volume = $1 AND number = $2",
          {tables.volume(), number});
      announce_range(scope, map, server);
      return true;
    });
  }
  open_ranges(tables);
}

// One database may go by many URLs. Its locks are its own.
bool are_same(db::Database& one, db::Database& other) {
  if (&one == &other) return true;
  const db::Lock lock{static_cast<int64_t>(derive(0, random_id()) >> 1U)};
  const std::unique_ptr<db::Branch> holder = one.begin(db::Access::kWrite);
  holder->try_lock(lock);
  return !other.begin(db::Access::kWrite)->try_lock(lock);
}

void check_fit(db::Database& server) {
  int64_t most_prepared = 0;
  try {
    server.read([&](db::Transaction& transaction) {
      most_prepared =
          transaction.query("SELECT CAST(current_setting('max_prepared_transactions') AS BIGINT)")
              .at(0)
              .integer(0);
    });
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("password") == std::string_view::npos) throw;
    throw Error(error).with_hint(
        "a partition's password is not stored: give it the catalog's user and password, or "
        "another user whose password is in ~/.pgpass or PGPASSWORD on every host");
  }
  if (most_prepared > 0) return;
  throw Error(Code::kUsage, "{}: its max_prepared_transactions is 0", server.name())
      .with_hint("set it as high as max_connections, and restart that server");
}

void check_capacity(uint64_t bytes) {
  if (bytes == 0 || bytes > kEndOfIds)
    throw Error(Code::kUsage, "a server's capacity is from 1 byte to 4 EiB, not {} bytes", bytes);
}

}  // namespace

uint64_t used_bytes(const Server& server) {
  uint64_t bytes = 0;
  server.database->read([&](db::Transaction& transaction) {
    bytes = transaction.query("SELECT pg_database_size(current_database())").at(0).integer(0);
  });
  return bytes;
}

// The server is listed before anything is prepared on it, or nobody would know where to recover.
size_t add_server(const Tables& tables, const std::string& url, uint64_t capacity_bytes) {
  require_postgres(tables);
  check_capacity(capacity_bytes);
  const std::string stored = db::without_secrets(url);
  const std::shared_ptr<db::Database> database = tables.database().peer(stored);
  check_fit(*database);
  const auto check_room = [&](const PartitionMap& map, size_t number) {
    if (number < db::kMostServers && map.ranges.size() < kMostRanges) return;
    throw Error(Code::kUsage, "{}: a volume has at most {} servers and {} ranges", tables.name(),
                db::kMostServers, kMostRanges);
  };
  size_t number = 0;
  change_map(tables, [&](Scope& scope, const PartitionMap& map) {
    number =
        std::ranges::find_if(
            map.servers, [&](const Server& one) { return are_same(*database, *one.database); }) -
        map.servers.begin();
    if (const Range* const home = map.home_of(number)) {
      if (home->state == State::kAnnounced) return false;  // An earlier call was killed.
      throw Error(Code::kExists, "{}: is server {} of the volume {} already", database->name(),
                  number, quote(tables.name()));
    }
    check_room(map, number);
    if (number < map.servers.size()) return false;
    db::migrate(*database, map.token, {});  // It makes the table of versions.
    database->transact([&](db::Transaction& there) {
      db::Federation::furnish(there, map.token);
      there.execute(
          fmt::format("CREATE TABLE IF NOT EXISTS {} AS SELECT CAST(0 AS BIGINT) AS progress",
                      map.progress_table()));
    });
    db::Federation::furnish(scope.transaction(), map.token);
    scope.transaction().post("INSERT INTO volume_servers VALUES ($1, $2, $3, $4)",
                             {tables.volume(), number, stored, capacity_bytes});
    return true;
  });
  change_map(tables, [&](Scope& scope, const PartitionMap& map) {
    if (map.home_of(number) != nullptr) return false;
    check_room(map, number);
    announce_range(scope, map, number);
    return true;
  });
  return number;
}

void set_split_at(const Tables& tables, uint64_t ids) {
  if (ids < kLeastSplitAt || ids > kRangeIds / 2) {
    throw Error(Code::kUsage, "a range splits at {} to {} ids, not {}", kLeastSplitAt,
                format_count(kRangeIds / 2), format_count(ids));
  }
  change_map(tables, [&](Scope& scope, const PartitionMap&) {
    scope.transaction().post("UPDATE volume_maps SET split_at = $2 WHERE volume = $1",
                             {tables.volume(), ids});
    return true;
  });
}

void set_capacity(const Tables& tables, size_t server, uint64_t bytes) {
  check_capacity(bytes);
  if (const size_t count = tables.partitions().current().servers.size(); server >= count) {
    throw Error(Code::kNotFound, "{}: has {}, counted from 0, and so no server {}", tables.name(),
                counted(count, "server"), server);
  }
  change_map(tables, [&](Scope& scope, const PartitionMap&) {
    scope.transaction().post(
        "UPDATE volume_servers SET capacity_bytes = $3 WHERE volume = $1 AND number = $2",
        {tables.volume(), server, bytes});
    return true;
  });
}

void replace_range(const Tables& tables, size_t number) {
  split(tables, number,
        [&](const PartitionMap& map) { return map.ranges[number].state == State::kOpen; });
}

void outgrow_range(const Tables& tables, size_t number) {
  split(tables, number, [&](const PartitionMap& map) { return map.ranges.size() == number + 1; });
}

void open_ranges(const Tables& tables) {
  const std::vector<Range>& seen = tables.partitions().current().ranges;
  if (std::ranges::count(seen, State::kAnnounced, &Range::state) == 0) return;
  // With a margin for clocks that run at different rates.
  sleep_interruptibly(kMapLasts + (kMapLasts / 10));
  change_map(tables, [&](Scope& scope, const PartitionMap&) {
    return scope.transaction().execute(
               "UPDATE volume_ranges SET state = 1 WHERE volume = $1 AND number < $2 AND state = 0",
               {tables.volume(), seen.size()}) > 0;
  });
}

void tidy_partitions(const Tables& tables) {
  if (const auto& federation = tables.partitions().current().federation) {
    federation->tidy(
        [&] { return tables.partitions().current().servers.size() == federation->size(); });
  }
  open_ranges(tables);
}

}  // namespace headrace::volume
