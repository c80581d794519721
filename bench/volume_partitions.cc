// The metadata operations of a training job, from clients that each have a session and a thread.
//
// Usage: bench_volume_partitions mount|paths CATALOG VOLUME CLIENTS SECONDS
// It fills the volume, warms up, prints a line and waits for one. Then it prints the operations a
// second, and the share of them that touched one server. With `mount` directories are known by
// their inodes, as a kernel knows them. With `paths` each shard is found from the root.
#include <fmt/core.h>

#include <atomic>
#include <iostream>

#include "base/random.h"
#include "base/workers.h"
#include "open/opener.h"
#include "volume/file.h"
#include "volume/names.h"
#include "volume/paths.h"
#include "volume/snapshot.h"

namespace headrace::volume {
namespace {

constexpr uint64_t kSources = 32;
constexpr uint64_t kShards = 32;
constexpr uint64_t kShardsInARow = 16;
constexpr uint64_t kShardsForALogLine = 16;
constexpr uint64_t kShardsForACheckpoint = 128;
constexpr uint64_t kFilesInACheckpoint = 4;

thread_local std::set<const db::Database*> touched;

class Watched final : public db::Database {
 public:
  explicit Watched(std::shared_ptr<db::Database> real) : real_(std::move(real)) {}

  const std::string& name() const override { return real_->name(); }
  bool is_sqlite() const override { return real_->is_sqlite(); }
  void transact(const Work& work, db::Durability durability) override {
    use().transact(work, durability);
  }
  void read(const Work& work) override { use().read(work); }
  std::unique_ptr<db::Branch> begin(db::Access access) override { return use().begin(access); }
  void settle(const std::string& name, bool commits) override { use().settle(name, commits); }
  std::shared_ptr<db::Database> peer(const std::string& url) override {
    return std::make_shared<Watched>(real_->peer(url));
  }

 private:
  db::Database& use() {
    touched.insert(real_.get());
    return *real_;
  }

  std::shared_ptr<db::Database> real_;
};

Id make_directory(Volume& volume, const Name& name) {
  return make(volume, name, {.mode = S_IFDIR | 0755}).id;
}

Id find(Volume& volume, const Name& name) {
  const std::optional<Inode> found = lookup(volume, name);
  if (!found) throw Refusal(ENOENT, name.text);
  return found->id;
}

void put(Volume& volume, Id id, uint64_t offset, bool is_durable) {
  const std::shared_ptr<File> file = volume.files().share(id);
  file->write(offset, std::string(100, 'x'), file->failures());
  file->commit(is_durable, file->failures());
}

Id fill(Volume& volume) {
  const Id data = make_directory(volume, {kRoot, "data"});
  for (uint64_t source = 0; source < kSources; ++source) {
    const Id directory = make_directory(volume, {data, std::to_string(source)});
    for (uint64_t shard = 0; shard < kShards; ++shard)
      put(volume, make(volume, {directory, std::to_string(shard)}, {}).id, 0, false);
  }
  return data;
}

class Rank {
 public:
  Rank(const std::string& catalog, const std::string& name, size_t number, bool goes_by_path)
      : volume_(Catalog(std::make_shared<Watched>(db::open_database(catalog))), name,
                make_opener()),
        number_(number),
        goes_by_path_(goes_by_path),
        data_(find(volume_, {kRoot, "data"})),
        own_(make_directory(volume_, {kRoot, fmt::format("rank-{}", number)})),
        log_(make(volume_, {own_, "log"}, {}).id),
        step_(mix(0, number) % kShardsForACheckpoint) {}

  void step() {
    ++step_;
    read_shard();
    if (step_ % kShardsForALogLine == 0)
      count([&] { put(volume_, log_, 100 * (step_ / kShardsForALogLine), false); });
    if (step_ % kShardsForACheckpoint == 0) save();
  }

  uint64_t operations = 0;
  uint64_t on_one_server = 0;

 private:
  void count(const std::function<void()>& operation) {
    touched.clear();
    operation();
    ++operations;
    on_one_server += touched.size() == 1 ? 1 : 0;
  }

  void read_shard() {
    const std::string source = std::to_string(mix(number_, step_ / kShardsInARow) % kSources);
    const std::string shard = std::to_string(mix(number_, step_) % kShards);
    Id id = 0;
    if (goes_by_path_) {
      const Path path{{"data", source, shard}};
      count([&] {
        id = volume_.tables().get([&](Scope& scope) { return resolve(scope, path); }).id();
      });
    } else {
      if (source_ == 0 || step_ % kShardsInARow == 0)
        count([&] { source_ = find(volume_, {data_, source}); });
      count([&] { id = find(volume_, {source_, shard}); });
    }
    count([&] { volume_.tables().read([&](Scope& scope) { read_contents(scope, id); }); });
  }

  void save() {
    const Name partial{own_, "partial"};
    Id directory = 0;
    count([&] { directory = make_directory(volume_, partial); });
    for (uint64_t part = 0; part < kFilesInACheckpoint; ++part) {
      Id id = 0;
      count([&] { id = make(volume_, {directory, std::to_string(part)}, {}).id; });
      count([&] { put(volume_, id, 0, true); });
    }
    count([&] { rename(volume_, partial, {own_, fmt::format("step-{}", step_)}); });
  }

  Volume volume_;
  size_t number_;
  bool goes_by_path_;
  Id data_;
  Id own_;
  Id log_;
  Id source_ = 0;
  uint64_t step_;
};

void run(const std::vector<std::string>& arguments) {
  const auto clients = static_cast<unsigned>(std::stoul(arguments.at(3)));
  const double seconds = std::stod(arguments.at(4));
  {
    Volume volume(Catalog(arguments.at(1)), arguments.at(2), make_opener());
    fill(volume);
  }
  std::vector<std::unique_ptr<Rank>> ranks(clients);
  parallel_for(clients, clients, [&](size_t number) {
    ranks[number] =
        std::make_unique<Rank>(arguments[1], arguments[2], number, arguments[0] == "paths");
    for (uint64_t step = 0; step < 4 * kShardsForACheckpoint; ++step) ranks[number]->step();
    ranks[number]->operations = ranks[number]->on_one_server = 0;
  });
  std::string line;
  std::cout << "ready\n" << std::flush;
  std::getline(std::cin, line);
  const auto start = Clock::now();
  parallel_for(clients, clients, [&](size_t number) {
    while (seconds_of(since(start)) < seconds) ranks[number]->step();
  });
  double operations = 0;
  double on_one_server = 0;
  for (const auto& rank : ranks) {
    operations += static_cast<double>(rank->operations);
    on_one_server += static_cast<double>(rank->on_one_server);
  }
  std::cout << operations / seconds_of(since(start)) << ' ' << on_one_server / operations << '\n'
            << std::flush;
}

}  // namespace
}  // namespace headrace::volume

int main(int argc, char** argv) try {
  headrace::volume::run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
