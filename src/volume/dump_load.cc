#include <fmt/format.h>

#include "base/text.h"
#include "volume/dump.h"
#include "volume/pools/object_scan.h"
#include "volume/progress.h"
#include "volume/survey.h"

namespace headrace::volume {
namespace {

// Each is durable, since a crash of the database between two might go unnoticed.
constexpr size_t kRowsAtOnce = 16384;
constexpr size_t kBytesAtOnce = 4 * kMiB;
constexpr Duration kLongestAsking = std::chrono::seconds(30);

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

// The members that answer, with their tenures.
struct Found {
  MemberId member = 0;
  Place folder;
  std::string tenure;
};

std::vector<Found> find_members(const Description& volume, const Opener& opener) {
  const Layout layout = Layout::decode(volume.pool);
  std::vector<Found> found;
  for (const MemberSpec* member : layout.members()) {
    try {
      const TimeLimit limit(kLongestAsking, printable(member->place));
      const Place folder = folder_of(volume, *member, opener);
      found.push_back({member->id, folder, read_marks(folder).tenure.value_or("")});
    } catch (const Error& error) {
      if (layout.is_plain() || error.code() == Code::kCancelled) throw;
    }
  }
  return found;
}

// How many of the files are shards of objects in use. It counts those that are `later`.
uint64_t count_known(Scope& scope, const std::vector<Stored>& page, int64_t dumped_ms,
                     uint64_t& later) {
  std::multiset<Id> ids;
  for (const Stored& stored : page) ids.insert(stored.name.object);
  later = 0;
  for (const Stored& stored : without_rows(scope, page)) {
    ids.erase(ids.find(stored.name.object));
    later += stored.modified_ms > dumped_ms ? 1 : 0;
  }
  uint64_t live = 0;
  for (const auto& [range, keys] : scope.tables().by_range(std::vector(ids.begin(), ids.end()))) {
    live +=
        scope.range(range)
            .query_in("SELECT id FROM @objects WHERE live > 0 AND is_foreign = 0 AND id", {}, keys)
            .size();
  }
  return live;
}

// How the pools have changed since the dump.
void compare_pools(const Tables& tables, const std::vector<Found>& members, int64_t dumped_ms,
                   std::vector<std::string>& doubts) {
  uint64_t missing = 0;
  scan_objects(tables, [&](const std::vector<Placed>& page) {
    for (const Placed& object : page)
      missing += object.is_used ? object.placement.members().size() : 0;
    return true;
  });
  uint64_t later = 0;
  for (const Found& found : members) {
    scan_member(found.member, found.folder, [&](const std::vector<Stored>& page) {
      uint64_t more = 0;
      missing -=
          tables.get([&](Scope& scope) { return count_known(scope, page, dumped_ms, more); });
      later += more;
    });
  }
  const char* noun = members.size() == 1 ? "object" : "shard";
  if (missing > 0) {
    doubts.push_back(fmt::format(
        "the pool lacks {} of its files, which garbage collection may have deleted since{}",
        counted(missing, noun),
        members.size() == 1
            ? ""
            : ", or which have moved: `headrace volume scrub --repair` finds those"));
  }
  if (later > 0) {
    doubts.push_back(fmt::format(
        "the pool has {} written after the dump, which garbage collection would then delete",
        counted(later, noun)));
  }
}

void weigh(const std::vector<std::string>& doubts, const std::string& pools, bool is_forced) {
  if (doubts.empty() || is_forced) return;
  throw Error(Code::kDenied, "{}: {}", pools, fmt::join(doubts, "; "))
      .with_hint("--pool names another place, and --force loads the dump all the same");
}

bool shares_member(const Description& other, const std::vector<Found>& members,
                   const Opener& opener) {
  const Layout layout = Layout::decode(other.pool);
  return std::ranges::any_of(members, [&](const Found& found) {
    const MemberSpec* const member = layout.find(found.member);
    return member != nullptr && found.folder.name() == other.identity &&
           folder_of(other, *member, opener).typed() == found.folder.typed();
  });
}

// That of most members.
std::string tenure_of(const std::vector<Found>& members) {
  std::map<std::string, size_t> counts = {{"", 0}};
  for (const Found& found : members) counts[found.tenure] += found.tenure.empty() ? 0 : 1;
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

}  // namespace

Loaded load_dump(const Catalog& catalog, DumpDecoder& decoder, const LoadOptions& options,
                 const Opener& opener) {
  const DumpHeader& header = decoder.header();
  Description wanted = header.volume;
  wanted.name = options.name;
  if (!options.pool.empty()) {
    wanted.pool = options.pool;
    settle_pools(wanted, opener);
  }
  const std::vector<Found> members = find_members(wanted, opener);
  const std::string tenure = tenure_of(members);
  const std::string folder =
      members.size() == 1 ? members[0].folder.key : Layout::decode(wanted.pool).summary();
  Loaded done;
  if (tenure.empty()) {
    done.warnings.emplace_back("the volume's pool is not there");
  } else if (tenure != header.volume.tenure + "\n") {
    done.warnings.emplace_back("another copy of the volume has been loaded, and owns the pool");
  }
  for (const Description& other : catalog.list()) {
    if (other.name != wanted.name && shares_member(other, members, opener) &&
        tenure == other.tenure + "\n")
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
    compare_pools(tables, members, header.dumped_ms, done.warnings);
    weigh(done.warnings, folder, options.is_forced);
    has_taken_tenure = true;
    skip_ids(catalog.tables_of(done.volume));
    catalog.publish(done.volume, opener);
  } catch (...) {
    const Interruptible to_the_end([] {});
    catalog.drop(done.volume);
    for (const Found& found : has_taken_tenure ? members : std::vector<Found>()) {
      const Place file = tenure_file(found.folder);
      found.tenure.empty() ? file.remove() : file.write(found.tenure);
    }
    throw;
  }
  done.volume.is_ready = true;
  return done;
}

}  // namespace headrace::volume
