// Makes empty files in one directory, through the library or as bare rows. Every commit is durable.
//
// Usage: bench_volume_creates library CATALOG VOLUME CLIENTS THREADS SECONDS
//        bench_volume_creates single|parent|batches CATALOG THREADS SECONDS
//        bench_volume_creates fill CATALOG VOLUME ENTRIES
// It prints the creates a second. `fill` names them many/000000000000 and so on.
#include <fmt/core.h>

#include <atomic>

#include "base/workers.h"
#include "open/opener.h"
#include "volume/names.h"

namespace headrace::volume {
namespace {

constexpr uint64_t kBareBatch = 256;
constexpr uint64_t kFillBatch = 8192;

std::string name_of(uint64_t number) { return fmt::format("{:012}", number); }

// `create` is given its thread and the first of `count` numbers.
double rate_of(unsigned threads, double seconds, uint64_t count,
               const std::function<void(size_t, uint64_t)>& create) {
  std::atomic<uint64_t> next{0};
  const auto start = Clock::now();
  parallel_for(threads, threads, [&](size_t thread) {
    while (seconds_of(since(start)) < seconds) create(thread, next.fetch_add(count));
  });
  return static_cast<double>(next) / seconds_of(since(start));
}

std::unique_ptr<Volume> open_volume(const std::string& catalog, const std::string& name) {
  return std::make_unique<Volume>(Catalog(catalog), name, make_opener(),
                                  Options{.session = {.durability = db::Durability::kDurable}});
}

Id make_directory(Volume& volume) {
  return make(volume, {kRoot, "many"}, {.mode = S_IFDIR | 0777}).id;
}

double library(const std::string& catalog, const std::string& name, size_t clients,
               unsigned threads, double seconds) {
  std::vector<std::unique_ptr<Volume>> volumes(clients);
  for (auto& volume : volumes) volume = open_volume(catalog, name);
  const Id directory = make_directory(*volumes.at(0));
  return rate_of(threads, seconds, 1, [&](size_t thread, uint64_t number) {
    make(*volumes[thread % clients], {directory, name_of(number)}, {});
  });
}

double fill(Volume& volume, uint64_t entries) {
  const Id directory = make_directory(volume);
  const auto start = Clock::now();
  for (uint64_t first = 0; first < entries; first += kFillBatch) {
    Needs needs{.shared = {directory}};
    std::vector<Id> ids;
    for (uint64_t number = first; number < std::min(first + kFillBatch, entries); ++number) {
      needs.free_names.push_back({directory, name_of(number)});
      ids.push_back(new_id(volume, directory, S_IFREG));
    }
    volume.session().run(needs, [&](Edit& edit) {
      for (size_t at = 0; at < ids.size(); ++at) make(edit, ids[at], needs.free_names[at], {});
    });
  }
  return static_cast<double>(entries) / seconds_of(since(start));
}

// The least that a file is: a narrow inode, and an entry. Nothing is looked up first.
void insert(db::Transaction& transaction, uint64_t first, uint64_t count) {
  std::vector<std::string> names(count);
  std::vector<db::Value> inodes;
  std::vector<db::Value> entries;
  for (uint64_t at = 0; at < count; ++at) {
    const Id id = kRoot + 1 + first + at;
    names[at] = name_of(id);
    inodes.insert(inodes.end(), {id, S_IFREG, 0, now_ns()});
    entries.insert(entries.end(), {kRoot, db::Bytes{names[at]}, id});
  }
  transaction.post_rows("INSERT INTO inodes VALUES ", 4, db::Values(inodes));
  transaction.post_rows("INSERT INTO entries VALUES ", 3, db::Values(entries));
}

double bare(db::Database& database, std::string_view mode, unsigned threads, double seconds) {
  database.transact([&](db::Transaction& transaction) {
    for (const char* table :
         {"inodes (id BIGINT PRIMARY KEY, mode BIGINT, size BIGINT, changed_ns BIGINT)",
          "entries (parent BIGINT, name BYTEA, inode BIGINT, PRIMARY KEY (parent, name))"}) {
      transaction.execute(
          fmt::format("CREATE TABLE {}{}", table, database.is_sqlite() ? " WITHOUT ROWID" : ""));
    }
    transaction.execute("INSERT INTO inodes VALUES ($1, $2, 0, 0)", {kRoot, S_IFDIR});
  });
  const uint64_t count = mode == "batches" ? kBareBatch : 1;
  return rate_of(threads, seconds, count, [&](size_t, uint64_t first) {
    database.transact([&](db::Transaction& transaction) {
      insert(transaction, first, count);
      if (mode == "parent")
        transaction.post("UPDATE inodes SET changed_ns = $1 WHERE id = $2", {now_ns(), kRoot});
    });
  });
}

double run(const std::vector<std::string>& words) {
  const std::string& mode = words.at(0);
  const std::string& catalog = words.at(1);
  const auto count = [&](size_t at) { return static_cast<unsigned>(std::stoul(words.at(at))); };
  if (mode == "fill") return fill(*open_volume(catalog, words.at(2)), count(3));
  if (mode == "library") return library(catalog, words.at(2), count(3), count(4), count(5));
  if (mode == "single" || mode == "parent" || mode == "batches")
    return bare(*db::open_database(catalog), mode, count(2), count(3));
  throw Error(Code::kUsage, "no mode is called {}", mode);
}

}  // namespace
}  // namespace headrace::volume

int main(int argc, char** argv) try {
  fmt::print("{}\n", headrace::volume::run({argv + 1, argv + argc}));
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
