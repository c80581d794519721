#include <fmt/format.h>

#include "base/text.h"
#include "volume/dump.h"
#include "volume/progress.h"
#include "volume/survey.h"

namespace headrace::volume {
namespace {

// Each is durable, since a crash of the database between two might go unnoticed.
constexpr size_t kRowsAtOnce = 16384;
constexpr size_t kBytesAtOnce = 4 * kMiB;

void insert(Scope& scope, const DumpPage& page) {
  const DumpTable& table = dump_tables()[page.table];
  const RangeRows rows = scope.range(page.range);
  std::vector<db::Value> values;
  values.reserve(page.rows.size() * table.types.size());
  for (const db::Row& row : page.rows) {
    for (size_t column = 0; column < table.types.size(); ++column) {
      if (table.types[column] == 'i') {
        values.emplace_back(row.integer(column));
      } else if (table.types[column] == 'n' && row.text(column).empty()) {
        values.emplace_back(nullptr);
      } else {
        values.emplace_back(db::Bytes{row.text(column)});
      }
    }
  }
  // A new range has its one row already.
  if (table.name == "counter" && !values.empty()) {
    rows.post("UPDATE @counter SET next_id = $1", {values.back()});
  } else {
    rows.post_rows(fmt::format("INSERT INTO @{} ({}) VALUES", table.name, table.columns),
                   table.types.size(), values);
  }
}

size_t bytes_of(const DumpPage& page) {
  const std::string_view types = dump_tables()[page.table].types;
  size_t bytes = 0;
  for (const db::Row& row : page.rows) {
    for (size_t column = 0; column < types.size(); ++column)
      bytes += types[column] == 'i' ? 0 : row.text(column).size();
  }
  return bytes;
}

void insert_all(const Tables& tables, DumpDecoder& decoder, Loaded& done) {
  for (bool has_more = true; has_more;) {
    check_interrupt();
    std::vector<DumpPage> pages;
    for (size_t rows = 0, bytes = 0; has_more && rows < kRowsAtOnce && bytes < kBytesAtOnce;) {
      std::optional<DumpPage> page = decoder.next();
      has_more = page.has_value();
      if (!page || page->rows.empty()) continue;
      rows += page->rows.size();
      bytes += bytes_of(*page);
      done.rows += page->rows.size();
      done.inodes += dump_tables()[page->table].name == "inodes" ? page->rows.size() : 0;
      pages.push_back(std::move(*page));
    }
    tables.transact({}, [&](Scope& scope) {
      for (const DumpPage& page : pages) insert(scope, page);
    });
  }
}

// How the pool has changed since the dump.
void compare_pool(const Tables& tables, const Place& folder, int64_t dumped_ms,
                  std::vector<std::string>& doubts) {
  uint64_t missing = 0;
  scan_rows(tables, "SELECT id, live, is_foreign FROM @objects WHERE id > $1 ORDER BY id LIMIT $2",
            kRowsAtOnce, [&](const db::Rows& page) {
              for (const db::Row& row : page)
                missing += row.integer(1) > 0 && row.integer(2) == 0 ? 1 : 0;
            });
  uint64_t later = 0;
  scan_pool(folder, [&](const std::vector<Stored>& page) {
    std::vector<Stored> unknown;
    missing -= tables.get([&](Scope& scope) {
      unknown = without_rows(scope, page);
      std::multiset<Id> ids;
      for (const Stored& stored : page) ids.insert(stored.object);
      for (const Stored& stored : unknown) ids.erase(ids.find(stored.object));
      uint64_t live = 0;
      for (const Range& range : tables.ranges()) {
        live += scope.range(range.number)
                    .query_in("SELECT id FROM @objects WHERE live > 0 AND is_foreign = 0 AND id",
                              {}, {ids.lower_bound(range.first), ids.lower_bound(range.end)})
                    .size();
      }
      return live;
    });
    for (const Stored& stored : unknown) later += stored.modified_ms > dumped_ms ? 1 : 0;
  });
  if (missing > 0) {
    doubts.push_back(fmt::format(
        "the pool lacks {} of its files, which garbage collection may have deleted since",
        counted(missing, "object")));
  }
  if (later > 0) {
    doubts.push_back(fmt::format(
        "the pool has {} written after the dump, which garbage collection would then delete",
        counted(later, "object")));
  }
}

void weigh(const std::vector<std::string>& doubts, const Place& folder, bool is_forced) {
  if (doubts.empty() || is_forced) return;
  throw Error(Code::kDenied, "{}: {}", folder.key, fmt::join(doubts, "; "))
      .with_hint("--pool names another place, and --force loads the dump all the same");
}

}  // namespace

Loaded load_dump(const Catalog& catalog, DumpDecoder& decoder, const LoadOptions& options,
                 const Opener& opener) {
  const DumpHeader& header = decoder.header();
  Description wanted = header.volume;
  wanted.name = options.name;
  if (!options.pool.empty()) wanted.pool = opener(options.pool).typed();
  const Place folder = folder_of(wanted, opener);
  const Place file = tenure_file(folder);
  const std::string tenure = file.stat() ? file.read(kKiB) : "";
  Loaded done;
  if (tenure.empty()) {
    done.warnings.emplace_back("the volume's pool is not there");
  } else if (tenure != header.volume.tenure + "\n") {
    done.warnings.emplace_back("another copy of the volume has been loaded, and owns the pool");
  }
  for (const Description& other : catalog.list()) {
    if (other.name != wanted.name && other.pool == wanted.pool && tenure == other.tenure + "\n")
      done.warnings.push_back(fmt::format("the volume {} would lose its pool", quote(other.name)));
  }
  if (header.live_sessions > 0 && tenure == header.volume.tenure + "\n" &&
      wanted.pool == header.volume.pool) {
    done.warnings.emplace_back(
        "the volume was in use when it was dumped: what was changed later is not here, and mounts "
        "and nodes of the old catalog must be ended");
  }
  done.volume = catalog.reserve(wanted);
  bool has_taken_tenure = false;
  try {
    weigh(done.warnings, folder, options.is_forced);
    const Tables tables = catalog.tables_of(done.volume);
    insert_all(tables, decoder, done);
    if (!tables.get([](Scope& scope) { return read_inode(scope, kRoot); }))
      throw Error(Code::kCorrupt, "the dump has no root directory");
    compare_pool(tables, folder, header.dumped_ms, done.warnings);
    weigh(done.warnings, folder, options.is_forced);
    has_taken_tenure = true;
    skip_ids(catalog.tables_of(done.volume));
    catalog.publish(done.volume, opener);
  } catch (...) {
    const Interruptible to_the_end([] {});
    catalog.drop(done.volume);
    if (has_taken_tenure) tenure.empty() ? file.remove() : file.write(tenure);
    throw;
  }
  done.volume.is_ready = true;
  return done;
}

}  // namespace headrace::volume
