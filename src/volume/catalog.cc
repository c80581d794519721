#include "volume/catalog.h"

#include <unistd.h>

#include <algorithm>

#include "base/process.h"
#include "base/text.h"
#include "volume/rows.h"
#include "volume/schema.h"
#include "volume/tenure.h"

namespace headrace::volume {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMostFirstRanges = 64;

// It must also do as a bucket's name.
void check_volume_name(const std::string& name) {
  const auto is_plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); };
  if (name.empty() || name.size() > 63 || !is_plain(name[0]) ||
      !std::ranges::all_of(
          name, [&](char c) { return is_plain(c) || c == '-' || c == '.' || c == '_'; })) {
    throw Error(Code::kUsage,
                "a volume's name is up to 63 of a-z, 0-9, '-', '.' and '_', and starts with a "
                "letter or a digit; not {}",
                quote(name));
  }
}

void add_root(Scope& scope) {
  const Time now = Time::now();
  const Inode root{.id = kRoot,
                   .mode = S_IFDIR | 0755,
                   .uid = ::geteuid(),
                   .gid = ::getegid(),
                   .links = 2,
                   .accessed = now,
                   .modified = now,
                   .changed_ns = now_ns(),
                   .quota = kRoot,
                   .parent = kRoot};
  write_inodes(scope.at(kRoot), {&root}, true);
  scope.at(kRoot).post("INSERT INTO @quotas VALUES ($1, 0, 0, 0)", {kRoot});
  scope.at(kRoot).post("INSERT INTO @usage VALUES ($1, 0, 0, 1)", {kRoot});
}

}  // namespace

std::vector<Id> even_ranges(size_t count) {
  if (count < 1 || count > kMostFirstRanges)
    throw Error(Code::kUsage, "a volume has 1 to {} ranges, not {}", kMostFirstRanges, count);
  std::vector<Id> firsts(count);
  for (size_t number = 0; number < count; ++number) firsts[number] = number * kRangeIds;
  return firsts;
}

Catalog::Catalog(const std::string& typed) : Catalog(db::open_database(typed)) {}

Catalog::Catalog(std::shared_ptr<db::Database> database) : database_(std::move(database)) {
  migrate_catalog(*database_);
}

Description Catalog::create(Description wanted, const Opener& opener) const {
  if (wanted.pool.empty() && !database_->is_sqlite()) {
    throw Error(Code::kUsage, "a volume in PostgreSQL needs a pool that all its hosts can reach")
        .with_hint("give --pool hot=PLACE");
  }
  if (wanted.pool.empty()) wanted.pool = name() + ".pool";
  settle_pools(wanted, opener);
  wanted.identity = wanted.name + "-" + random_id().substr(0, 16);
  wanted.created_ms = now_ms();
  Description volume = reserve(std::move(wanted));
  try {
    tables_of(volume).transact({0}, add_root);
    publish(volume, opener);
  } catch (const Error&) {
    const Interruptible to_the_end([] {});
    drop(volume);
    throw;
  }
  volume.is_ready = true;
  return volume;
}

Description Catalog::reserve(Description wanted) const {
  check_volume_name(wanted.name);
  wanted.tenure = random_id();
  wanted.is_ready = false;
  try {
    database_->transact([&](db::Transaction& transaction) {
      wanted.id =
          transaction.query("UPDATE volume_counter SET next_id = next_id + 1 RETURNING next_id")
              .at(0)
              .integer(0) -
          1;
      transaction.execute(
          "INSERT INTO volumes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0, 0)",
          {wanted.id, wanted.name, wanted.identity, db::Bytes{wanted.pool}, wanted.tenure,
           wanted.created_ms, wanted.trash / milliseconds(1), transaction.now_ms()});
      for (size_t number = 0; number < wanted.firsts.size(); ++number) {
        transaction.post("INSERT INTO volume_ranges VALUES ($1, $2, $3, 0, 1)",
                         {wanted.id, number, wanted.firsts[number]});
      }
    });
  } catch (const Error& error) {
    if (error.code() != Code::kExists) throw;
    const auto other = find(wanted.name);
    throw Error(Code::kExists, "{}: there is a volume {} already", name(), quote(wanted.name))
        .with_hint(other && !other->is_ready
                       ? "it was never finished: clear it with `headrace volume remove`"
                       : "");
  }
  return wanted;
}

void Catalog::publish(const Description& volume, const Opener& opener) const {
  write_tenure(volume, opener);
  database_->transact([&](db::Transaction& transaction) {
    transaction.post("UPDATE volumes SET is_ready = 1 WHERE id = $1", {volume.id});
  });
}

void Catalog::withdraw(const Description& volume) const {
  database_->transact([&](db::Transaction& transaction) {
    transaction.post("UPDATE volumes SET is_ready = 0 WHERE id = $1", {volume.id});
  });
}

std::vector<Description> Catalog::select(const std::string& name) const {
  std::vector<Description> volumes;
  database_->read([&](db::Transaction& transaction) {
    volumes.clear();
    for (const db::Row& row : transaction.query(
             "SELECT id, name, identity, pool, tenure, created_ms, trash_ms, is_ready, first "
             "FROM volumes JOIN volume_ranges ON volume = id WHERE $1 IN (name, '') "
             "ORDER BY name, number",
             {name})) {
      if (volumes.empty() || volumes.back().id != row.integer(0)) {
        volumes.push_back({row.integer(0),
                           row.text(1),
                           row.text(2),
                           row.text(3),
                           row.text(4),
                           row.integer(5),
                           milliseconds(row.integer(6)),
                           {},
                           row.integer(7) != 0});
      }
      volumes.back().firsts.push_back(row.integer(8));
    }
  });
  return volumes;
}

std::vector<Description> Catalog::list() const { return select(""); }

std::optional<Description> Catalog::find(const std::string& name) const {
  check_volume_name(name);
  std::vector<Description> found = select(name);
  return found.empty() ? std::nullopt : std::optional(std::move(found[0]));
}

Description Catalog::get(const std::string& name) const {
  const auto found = find(name);
  if (found && found->is_ready) return *found;
  if (found) {
    throw Error(Code::kNotFound, "{}: the volume {} is not finished", this->name(), quote(name))
        .with_hint("if nothing is making it, clear it with `headrace volume remove`");
  }
  const std::vector<Description> all = list();
  std::vector<std::string_view> names(all.size());
  std::ranges::transform(all, names.begin(), &Description::name);
  const auto meant = closest(name, names);
  throw Error(Code::kNotFound, "{}: there is no volume {}", this->name(), quote(name))
      .with_hint(meant ? fmt::format("did you mean '{}'?", *meant)
                       : "make it with `headrace volume create`, or set HEADRACE_CATALOG");
}

Tables Catalog::tables_of(const Description& volume) const {
  Tables tables(database_, volume.id, volume.name, volume.firsts);
  migrate_ranges(tables);
  return tables;
}

void Catalog::set_trash(const Description& volume, Duration trash) const {
  database_->transact([&](db::Transaction& transaction) {
    transaction.post("UPDATE volumes SET trash_ms = $2 WHERE id = $1",
                     {volume.id, trash / milliseconds(1)});
  });
}

bool Catalog::claim_collection(const Description& volume, Duration interval) const {
  bool is_claimed = false;
  database_->transact(
      [&](db::Transaction& transaction) {
        const int64_t now = transaction.now_ms();
        is_claimed =
            transaction.execute(
                "UPDATE volumes SET collected_ms = $2 WHERE id = $1 AND collected_ms <= $3",
                {volume.id, now, now - (interval / milliseconds(1))}) == 1;
      },
      db::Durability::kVisible);
  return is_claimed;
}

// One transaction could not lock the tables of many ranges. The catalog's rows go last, since only
// they lead to the rest.
void Catalog::drop(const Description& volume) const {
  const Tables tables(database_, volume.id, volume.name, volume.firsts);
  const PartitionMap& map = tables.map();
  const bool is_in_steps = map.federation || map.ranges.size() > kMostFirstRanges;
  if (is_in_steps) {
    withdraw(volume);
    for (const Range& range : map.ranges)
      tables.transact({}, [&](Scope& scope) { drop_range(scope, range); });
  }
  for (size_t server = map.servers.size() - 1; server > 0; --server) {
    tables.transact({}, [&](Scope& scope) {
      db::Federation::vacate(scope.on(server), map.token);
      scope.on(server).execute("DROP TABLE IF EXISTS " + map.progress_table());
    });
  }
  tables.transact({}, [&](Scope& scope) {
    scope.transaction().post("DELETE FROM volumes WHERE id = $1", {volume.id});
    for (const char* table :
         {"ranges", "jobs", "outages", "damage", "heat", "holds", "maps", "servers"}) {
      scope.transaction().post(fmt::format("DELETE FROM volume_{} WHERE volume = $1", table),
                               {volume.id});
    }
    if (map.federation) db::Federation::vacate(scope.transaction(), map.token);
    if (is_in_steps) return;
    for (const Range& range : map.ranges) drop_range(scope, range);
  });
}

}  // namespace headrace::volume
