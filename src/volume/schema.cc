#include "volume/schema.h"

#include <array>
#include <list>

namespace headrace::volume {
namespace {

// '@' is the range's prefix, and '~' marks a table that SQLite keeps in the order of its key.
// NOLINTBEGIN(bugprone-suspicious-missing-comma)
const std::array<db::Migration, 1> range_steps = {db::Migration{
    "CREATE TABLE @inodes (id BIGINT PRIMARY KEY, mode BIGINT NOT NULL, uid BIGINT NOT NULL, "
    "gid BIGINT NOT NULL, links BIGINT NOT NULL, size BIGINT NOT NULL, stored BIGINT NOT NULL, "
    "extents BIGINT NOT NULL, version BIGINT NOT NULL, accessed_s BIGINT NOT NULL, "
    "accessed_ns BIGINT NOT NULL, modified_s BIGINT NOT NULL, modified_ns BIGINT NOT NULL, "
    "changed_ns BIGINT NOT NULL, device BIGINT NOT NULL, quota BIGINT NOT NULL, "
    "parent BIGINT NOT NULL, name BYTEA NOT NULL, target BYTEA NOT NULL, "
    "removed_ms BIGINT NOT NULL)~",
    "CREATE INDEX @trash ON @inodes (removed_ms, id) WHERE removed_ms > 0",
    "CREATE INDEX @removed ON @inodes (parent, name, removed_ms) WHERE removed_ms > 0",
    "CREATE TABLE @entries (parent BIGINT NOT NULL, name BYTEA NOT NULL, inode BIGINT NOT NULL, "
    "type BIGINT NOT NULL, PRIMARY KEY (parent, name))~",
    "CREATE TABLE @extents (inode BIGINT NOT NULL, at BIGINT NOT NULL, length BIGINT NOT NULL, "
    "object BIGINT NOT NULL, start BIGINT NOT NULL, bytes BYTEA, PRIMARY KEY (inode, at))",
    "CREATE INDEX @users ON @extents (object) WHERE object > 0",
    "CREATE INDEX @unpacked ON @extents (inode, at) WHERE object = 0 AND length > 4096",
    "CREATE TABLE @objects (id BIGINT PRIMARY KEY, size BIGINT NOT NULL, live BIGINT NOT NULL, "
    "dropped_ms BIGINT NOT NULL, is_foreign BIGINT NOT NULL, location BYTEA NOT NULL, "
    "version BYTEA NOT NULL, sums BYTEA NOT NULL)",
    "CREATE INDEX @dropped ON @objects (dropped_ms, id) WHERE dropped_ms > 0",
    "CREATE INDEX @small ON @objects (id) WHERE is_foreign = 0 AND size < 1048576",
    "CREATE TABLE @xattrs (inode BIGINT NOT NULL, name BYTEA NOT NULL, value BYTEA NOT NULL, "
    "PRIMARY KEY (inode, name))",
    "CREATE TABLE @touches (directory BIGINT NOT NULL, slot BIGINT NOT NULL, "
    "changed_ns BIGINT NOT NULL, links BIGINT NOT NULL, PRIMARY KEY (directory, slot))~",
    "CREATE TABLE @quotas (directory BIGINT PRIMARY KEY, parent BIGINT NOT NULL, "
    "most_bytes BIGINT NOT NULL, most_inodes BIGINT NOT NULL)~",
    "CREATE TABLE @usage (quota BIGINT NOT NULL, slot BIGINT NOT NULL, bytes BIGINT NOT NULL, "
    "inodes BIGINT NOT NULL, PRIMARY KEY (quota, slot))~",
    "CREATE TABLE @attachments (inode BIGINT PRIMARY KEY, place BYTEA NOT NULL, "
    "refreshed_ms BIGINT NOT NULL, pass BIGINT NOT NULL)",
    "CREATE TABLE @attached (attachment BIGINT NOT NULL, depth BIGINT NOT NULL, "
    "directory BIGINT NOT NULL, name BYTEA NOT NULL, inode BIGINT NOT NULL, "
    "kind BIGINT NOT NULL, version BIGINT NOT NULL, source BYTEA NOT NULL, pass BIGINT NOT NULL, "
    "PRIMARY KEY (attachment, depth, directory, name))~",
    "CREATE TABLE @sessions (id BIGINT PRIMARY KEY, commits BIGINT NOT NULL, "
    "beat_ms BIGINT NOT NULL, lease_ms BIGINT NOT NULL, host TEXT NOT NULL)~",
    "CREATE TABLE @pins (inode BIGINT NOT NULL, session BIGINT NOT NULL, "
    "PRIMARY KEY (inode, session))~",
    "CREATE TABLE @locks (inode BIGINT NOT NULL, session BIGINT NOT NULL, owner BIGINT NOT NULL, "
    "is_flock BIGINT NOT NULL, first BIGINT NOT NULL, last BIGINT NOT NULL, "
    "is_exclusive BIGINT NOT NULL, pid BIGINT NOT NULL, "
    "PRIMARY KEY (inode, session, owner, is_flock, first))~",
    "CREATE TABLE @counter (next_id BIGINT NOT NULL)",
    "INSERT INTO @counter VALUES (0)",
}};
// NOLINTEND(bugprone-suspicious-missing-comma)

constexpr std::array kRangeTables = {"inodes",      "entries",  "extents",  "objects", "xattrs",
                                     "touches",     "quotas",   "usage",    "pins",    "locks",
                                     "attachments", "attached", "sessions", "counter"};

std::string spelled(std::string_view statement, const Range& range, bool is_sqlite) {
  std::string text;
  for (const char letter : statement) {
    if (letter == '@') {
      text += range.prefix;
    } else if (letter == '~') {
      text += is_sqlite ? " WITHOUT ROWID" : "";
    } else {
      text += letter;
    }
  }
  return text;
}

}  // namespace

void migrate_catalog(db::Database& database) {
  // NOLINTBEGIN(bugprone-suspicious-missing-comma)
  const std::array<db::Migration, 4> steps = {
      db::Migration{
          "CREATE TABLE volumes (id BIGINT PRIMARY KEY, name TEXT NOT NULL UNIQUE, "
          "identity TEXT NOT NULL, pool BYTEA NOT NULL, tenure TEXT NOT NULL, "
          "created_ms BIGINT NOT NULL, trash_ms BIGINT NOT NULL, collected_ms BIGINT NOT NULL, "
          "is_ready BIGINT NOT NULL)",
          "CREATE TABLE volume_ranges (volume BIGINT NOT NULL, number BIGINT NOT NULL, "
          "first BIGINT NOT NULL, PRIMARY KEY (volume, number))",
          "CREATE TABLE volume_counter (next_id BIGINT NOT NULL)",
          "INSERT INTO volume_counter VALUES (1)",
      },
      db::Migration{"ALTER TABLE volumes ADD COLUMN progress BIGINT NOT NULL DEFAULT 0"},
      db::Migration{
          "CREATE TABLE volume_jobs (volume BIGINT NOT NULL, job TEXT NOT NULL, "
          "holder TEXT NOT NULL, until_ms BIGINT NOT NULL, mark BIGINT NOT NULL, "
          "done_ms BIGINT NOT NULL, calls BIGINT NOT NULL, PRIMARY KEY (volume, job))",
          "CREATE TABLE volume_outages (volume BIGINT NOT NULL, member BIGINT NOT NULL, "
          "since_ms BIGINT NOT NULL, PRIMARY KEY (volume, member))",
          "CREATE TABLE volume_damage (volume BIGINT NOT NULL, object BIGINT NOT NULL, "
          "member BIGINT NOT NULL, PRIMARY KEY (volume, object, member))",
          "CREATE TABLE volume_heat (volume BIGINT NOT NULL, object BIGINT NOT NULL, "
          "read_ms BIGINT NOT NULL, read_bytes BIGINT NOT NULL, PRIMARY KEY (volume, object))",
          "CREATE TABLE volume_holds (volume BIGINT NOT NULL, holder TEXT NOT NULL, "
          "path BYTEA NOT NULL, until_ms BIGINT NOT NULL, PRIMARY KEY (volume, holder, path))",
      },
      db::Migration{
          "ALTER TABLE volume_ranges ADD COLUMN server BIGINT NOT NULL DEFAULT 0",
          "ALTER TABLE volume_ranges ADD COLUMN state BIGINT NOT NULL DEFAULT 1",
          "CREATE TABLE volume_maps (volume BIGINT PRIMARY KEY, version BIGINT NOT NULL, "
          "token TEXT NOT NULL, split_at BIGINT NOT NULL)",
          "CREATE TABLE volume_servers (volume BIGINT NOT NULL, number BIGINT NOT NULL, "
          "url TEXT NOT NULL, capacity_bytes BIGINT NOT NULL, PRIMARY KEY (volume, number))",
      }};
  // NOLINTEND(bugprone-suspicious-missing-comma)
  db::migrate(database, "volume", steps);
}

void migrate_ranges(const Tables& tables) {
  const PartitionMap& map = tables.map();
  for (const Range& range : map.ranges) {
    // The transaction that made its tables may be prepared there still, which a read settles.
    if (range.server != 0)
      tables.read([&](Scope& scope) { scope.on(range.server).query("SELECT 1"); });
    std::list<std::string> texts;
    std::vector<db::Migration> steps;
    for (const db::Migration& step : range_steps) {
      steps.emplace_back();
      for (const std::string_view statement : step) {
        steps.back().push_back(
            texts.emplace_back(spelled(statement, range, tables.database().is_sqlite())));
      }
    }
    db::migrate(*map.servers[range.server].database, range.prefix, steps);
  }
}

void create_range(db::Transaction& transaction, const Range& range) {
  for (const db::Migration& step : range_steps) {
    for (const std::string_view statement : step)
      transaction.post(spelled(statement, range, false));
  }
  transaction.post("INSERT INTO schema_versions VALUES ($1, $2)",
                   {range.prefix, range_steps.size()});
}

void drop_range(Scope& scope, const Range& range) {
  for (const char* table : kRangeTables)
    scope.range(range.number).post(fmt::format("DROP TABLE IF EXISTS @{}", table));
  scope.on(range.server).post("DELETE FROM schema_versions WHERE part = $1", {range.prefix});
}

}  // namespace headrace::volume
