#include "volume/dump.h"

#include <algorithm>

#include "volume/survey.h"

namespace headrace::volume {
namespace {

constexpr size_t kChunkBytes = 4 * kMiB;
// Well within the time that PostgreSQL lets a transaction idle.
constexpr Duration kLongestIdle = std::chrono::seconds(2);

// Rows with files' bytes or attributes may have 64 KiB.
size_t page_rows_of(const DumpTable& table) {
  return table.name == "extents" || table.name == "xattrs" ? 256 : 4096;
}

std::string_view key_of(const DumpTable& table) {
  size_t end = 0;
  for (size_t column = 0; column < table.key_columns; ++column)
    end = table.columns.find(',', end + 1);
  return table.columns.substr(0, end);
}

db::Rows rows_after(const RangeRows& rows, const DumpTable& table, const db::Row* last) {
  std::vector<db::Value> values;
  std::string marks;
  for (size_t column = 0; last != nullptr && column < table.key_columns; ++column) {
    values.push_back(table.types[column] == 'i' ? db::Value(last->integer(column))
                                                : db::Value(db::Bytes{last->text(column)}));
    marks += fmt::format("{}${}", column == 0 ? "" : ", ", column + 1);
  }
  return rows.query(
      fmt::format("SELECT {} FROM @{}{} ORDER BY {} LIMIT {}", table.columns, table.name,
                  last == nullptr ? "" : fmt::format(" WHERE ({}) > ({})", key_of(table), marks),
                  key_of(table), page_rows_of(table)),
      db::Values(values));
}

class Dumper {
 public:
  Dumper(Scope& scope, const std::function<void(std::string_view)>& write)
      : scope_(scope), write_(write) {}

  Dumped run(Description volume, const std::vector<Range>& ranges) {
    volume.firsts.clear();
    for (const Range& range : ranges) volume.firsts.push_back(range.first);
    done_.live_sessions = std::ranges::count_if(read_sessions(scope_), &SessionRow::is_live);
    chunk_ = encoder_.begin({volume, scope_.transaction().now_ms(), done_.live_sessions});
    for (const Range& range : ranges) {
      for (size_t table = 0; table < dump_tables().size(); ++table) add_table(table, range.number);
    }
    chunk_ += encoder_.end();
    send();
    return done_;
  }

 private:
  void add_table(size_t number, size_t range) {
    const DumpTable& table = dump_tables()[number];
    DumpPage page{number, range};
    do {
      check_interrupt();
      page.rows =
          rows_after(scope_.range(range), table, page.rows.empty() ? nullptr : &page.rows.back());
      chunk_ += encoder_.page(page);
      done_.rows += page.rows.size();
      done_.inodes += table.name == "inodes" ? page.rows.size() : 0;
      if (chunk_.size() >= kChunkBytes) send();
    } while (page.rows.size() == page_rows_of(table));
  }

  void send() {
    auto spoke_at = Clock::now();
    parallel_for(
        1, 1, [&](size_t) { write_(chunk_); },
        [&] {
          if (since(spoke_at) < kLongestIdle) return;
          scope_.transaction().query("SELECT 1");
          spoke_at = Clock::now();
        });
    done_.bytes += chunk_.size();
    chunk_.clear();
  }

  Scope& scope_;
  const std::function<void(std::string_view)>& write_;
  DumpEncoder encoder_;
  std::string chunk_;
  Dumped done_;
};

}  // namespace

Dumped dump(const Catalog& catalog, const std::string& name,
            const std::function<void(std::string_view)>& write) {
  const Description volume = catalog.get(name);
  const Tables tables = catalog.tables_of(volume);
  Dumped done;
  bool has_begun = false;
  tables.read_all([&](Scope& scope) {
    // The moment is fixed first, so that these are all the ranges that have rows at it.
    scope.transaction().query("SELECT 1");
    const std::vector<Range>& ranges = tables.ranges();
    for (const Range& range : ranges) scope.range(range.number);
    // What has been written cannot be taken back.
    if (std::exchange(has_begun, true))
      throw Error(Code::kIo, "{}: has ended the dump's transaction", catalog.name());
    done = Dumper(scope, write).run(volume, ranges);
  });
  return done;
}

}  // namespace headrace::volume
