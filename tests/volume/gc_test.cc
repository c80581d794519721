#include <thread>

#include "support/faulty_store.h"
#include "volume/purge.h"
#include "volume/trash.h"
#include "volume/upkeep.h"
#include "volume/upkeep_fixture.h"

namespace headrace::volume {
namespace {

using namespace std::chrono_literals;
using Sizes = std::multiset<uint64_t>;
using VolumeGc = UpkeepTest;

// Calls a hook before each transaction, which may fail it.
class WatchedDatabase final : public db::Database {
 public:
  using Hook = std::function<void(bool is_read)>;

  WatchedDatabase(const std::string& url, Hook before)
      : real_(db::open_database(url)), before_(std::move(before)) {}

  const std::string& name() const override { return real_->name(); }
  bool is_sqlite() const override { return real_->is_sqlite(); }
  void transact(const Work& work, db::Durability durability) override {
    before_(false);
    real_->transact(work, durability);
  }
  void read(const Work& work) override {
    before_(true);
    real_->read(work);
  }
  std::unique_ptr<db::Branch> begin(db::Access access) override {
    before_(access == db::Access::kRead);
    return real_->begin(access);
  }
  std::shared_ptr<db::Database> peer(const std::string& url) override { return real_->peer(url); }

 private:
  std::shared_ptr<db::Database> real_;
  Hook before_;
};

Written upload(Volume& volume, std::string_view bytes) {
  Draft draft(*volume.pool(), volume.enrolment(), kRoot);
  draft.write(0, bytes);
  return draft.finish(false);
}

TEST_F(VolumeGc, DeletesWhatIsRemovedAndNothingElse) {
  const std::string bytes = random_bytes(2 * kMiB, 1);
  const Id directory = make_directory(volume, {kRoot, "d"});
  const Id original = make_file(volume, {directory, "original"}, bytes);
  const Id copy = clone_of(original, {kRoot, "copy"});
  make_file(volume, {directory, "other"}, random_bytes(3 * kMiB, 2));
  unlink(volume, {directory, "original"});
  unlink(volume, {directory, "other"});
  remove_directory(volume, {kRoot, "d"});
  (folder() / "0/notes.txt").write("mine");

  const Collected planned = collect_garbage(volume, {.grace = {}, .is_dry_run = true});
  EXPECT_EQ(planned.inodes, 3);
  EXPECT_EQ(count_rows("inodes"), 5);

  const Collected done = collect_garbage(volume, kAtOnce);
  EXPECT_EQ(std::tie(done.inodes, done.objects, done.strangers), std::tuple(3, 1, 1));
  EXPECT_EQ(done.freed_bytes, 3 * kMiB);
  EXPECT_EQ(stored(), Sizes{2 * kMiB});
  EXPECT_TRUE(read_all(volume, copy) == bytes);
  EXPECT_TRUE((folder() / "0/notes.txt").stat());
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumeGc, WaitsOutTheTrashAndTheGrace) {
  make_file(volume, {kRoot, "removed"}, random_bytes(kMiB, 1));
  unlink(volume, {kRoot, "removed"});
  const Id rewritten = make_file(volume, {kRoot, "rewritten"}, random_bytes(2 * kMiB, 2));
  write_at(volume, rewritten, 0, random_bytes(3 * kMiB, 3));
  collect_garbage(volume, {.settling = {}});
  EXPECT_EQ(stored().size(), 3);
  catalog.set_trash(description, 1h);
  EXPECT_EQ(collect_garbage(volume, kAtOnce).inodes, 0);
  EXPECT_EQ(stored(), (Sizes{kMiB, 3 * kMiB}));
}

TEST_F(VolumeGc, KeepsAFileThatWasOpenedSinceTheLastHeartbeat) {
  const std::string bytes = random_bytes(kMiB, 1);
  const Id id = make_file(volume, {kRoot, "file"}, bytes);
  for (const bool is_recorded : {true, false}) {
    const auto reader = open_another(quick());
    if (is_recorded) reader->enrolment().session();
    const auto file = reader->files().share(id);
    unlink(volume, {kRoot, "file"});
    EXPECT_EQ(collect_garbage(volume, {.grace = {}, .settling = is_recorded ? 0s : 2s}).inodes, 0);
    EXPECT_TRUE(read_all(*reader, id) == bytes);
    restore(volume, "file", {});
  }
  unlink(volume, {kRoot, "file"});
  EXPECT_EQ(collect_garbage(volume, kAtOnce).inodes, 1);
}

TEST_F(VolumeGc, HonoursASilentSessionUntilItIsDead) {
  const Id id = make_file(volume, {kRoot, "file"}, random_bytes(kMiB, 1));
  unlink(volume, {kRoot, "file"});
  run_sql("UPDATE @inodes SET removed_ms = 1 WHERE removed_ms > 0");
  run_sql("INSERT INTO @sessions VALUES (7, 0, $1, 1000, 'lost')", {now_ms() - 600'000});
  run_sql("INSERT INTO @pins VALUES ($1, 7)", {id});
  run_sql("INSERT INTO @locks VALUES (1, 7, 0, 0, 0, 0, 0, 0)");
  (folder() / location_of(999, 7)).write("uploaded");

  Collected done = collect_garbage(volume, {.settling = {}});
  EXPECT_EQ(std::tie(done.sessions, done.pinned_inodes, done.orphans), std::tuple(0, 1, 0));
  done = collect_garbage(volume, {.grace = 5min, .settling = {}});
  EXPECT_EQ(std::tie(done.sessions, done.inodes, done.orphans), std::tuple(1, 1, 1));
  EXPECT_EQ(count_rows("pins") + count_rows("locks"), 0);
}

TEST_F(VolumeGc, LeavesUploadsUntilTheirSessionHasEnded) {
  auto writer = open_another(quick());
  const Id id = make_file(*writer, {kRoot, "file"});
  const Written late = upload(*writer, random_bytes(kMiB, 1));
  upload(*writer, "never committed");
  EXPECT_EQ(collect_garbage(volume, kAtOnce).orphans, 0);
  edit_file(*writer, id, [&](Edit& edit) { splice(edit, id, late); });
  writer.reset();
  EXPECT_EQ(collect_garbage(volume, kAtOnce).orphans, 1);
  EXPECT_EQ(stored(), Sizes{kMiB});
}

TEST_F(VolumeGc, DeletesNothingIfAnyScanFails) {
  make_file(volume, {kRoot, "removed"}, random_bytes(kMiB, 1));
  unlink(volume, {kRoot, "removed"});
  write_at(volume, make_file(volume, {kRoot, "rewritten"}, random_bytes(kMiB, 2)), 0,
           random_bytes(kMiB, 3));
  (folder() / location_of(999, 7)).write("orphan");
  volume.enrolment().leave();
  const Sizes before = stored();
  int failures = 0;
  for (;; ++failures) {
    std::atomic<int> left = -1;
    const auto fail = [&](bool is_read) {
      if (is_read && left-- == 0) throw Error(Code::kIo, "the scan failed").with_errno(EIO);
    };
    Volume collector(Catalog(std::make_shared<WatchedDatabase>(url, fail)), description.name,
                     opener);
    left = failures;
    if (!fails([&] { collect_garbage(collector, kAtOnce); }, Code::kIo, "the scan failed")) break;
    ASSERT_EQ(stored(), before) << failures;
    ASSERT_EQ(count_rows("inodes") + count_rows("objects"), 6) << failures;
  }
  EXPECT_GT(failures, 10);
  EXPECT_EQ(stored(), Sizes{kMiB});
}

TEST_F(VolumeGc, IsFinishedByTheNextIfItStopsAtAnyChange) {
  const std::string bytes = random_bytes(5000, 1);
  for (int stop = 0; stop < 12; ++stop) {
    {
      const auto writer = open_another();
      make_file(*writer, {kRoot, fmt::format("kept{}", stop)}, bytes);
      make_file(*writer, {kRoot, "removed"}, random_bytes(kMiB, 2));
      unlink(*writer, {kRoot, "removed"});
    }
    std::atomic<int> left = -1;
    const auto fail = [&] {
      if (left-- == 0) throw Error(Code::kIo, "killed").with_errno(EIO);
    };
    {
      Volume collector(Catalog(std::make_shared<WatchedDatabase>(url,
                                                                 [&](bool is_read) {
                                                                   if (!is_read) fail();
                                                                 })),
                       description.name, faulty_opener([&](std::string_view operation, auto&) {
                         if (operation == "remove") fail();
                       }));
      left = stop;
      refusal_of([&] { collect_garbage(collector, kAtOnce); });
      left = -1;
    }
    ASSERT_EQ(problems_of(volume), Words()) << stop;
    for (int run = 0; run < 2; ++run) collect_garbage(volume, kAtOnce);
    volume.enrolment().leave();
    ASSERT_EQ(stored(), Sizes{(stop + 1) * bytes.size()}) << stop;
  }
}

TEST_F(VolumeGc, TrustsExtentsOverDamagedRows) {
  const Id miscounted = make_file(*open_another(), {kRoot, "miscounted"}, random_bytes(kMiB, 1));
  const Id rowless = make_file(*open_another(), {kRoot, "rowless"}, random_bytes(kMiB, 2));
  run_sql("UPDATE @objects SET live = 0, dropped_ms = 1 WHERE id = $1", {object_in(miscounted).id});
  run_sql("DELETE FROM @objects WHERE id = $1", {object_in(rowless).id});
  const Place outside = scratch / "outside";
  outside.write("not the volume's");
  volume.tables().transact({}, [&](Scope& scope) {
    scope.range(0).post("INSERT INTO @objects VALUES (99999, 1, 0, 1, 0, $1, $2, $2)",
                        {db::Bytes{outside.key}, db::Bytes{}});
  });
  const Collected done = collect_garbage(volume, kAtOnce);
  EXPECT_EQ(done.problems,
            std::vector<std::string>{"kept 2 objects that files use against what the counts say"});
  EXPECT_EQ(stored().size(), 2);
  EXPECT_TRUE(outside.stat());
}

TEST_F(VolumeGc, NeedsTheTenure) {
  make_file(volume, {kRoot, "removed"}, random_bytes(kMiB, 1));
  unlink(volume, {kRoot, "removed"});
  tenure_file(folder()).write("another\n");
  EXPECT_TRUE(fails([&] { collect_garbage(volume, kAtOnce); }, Code::kDenied, "another catalog"));
  EXPECT_EQ(count_rows("inodes"), 2);
}

TEST_F(VolumeGc, TakesMuchInRoundsAndALongFileInSteps) {
  const Id id = make_file(volume, {kRoot, "sparse"});
  {
    const auto file = volume.files().share(id);
    for (uint64_t at = 0; at < 1000; ++at) file->write(at * kMiB, random_bytes(2000, at), 0);
    file->commit(false, 0);
  }
  unlink(volume, {kRoot, "sparse"});
  for (int number = 0; number < 1100; ++number) {
    make(volume, {kRoot, "file"}, {});
    unlink(volume, {kRoot, "file"});
  }
  EXPECT_EQ(collect_garbage(volume, {.grace = {}, .settling = {}, .most_in_a_round = 1}).inodes,
            1101);
  EXPECT_EQ(count_rows("extents") + count_rows("objects"), 0);
  EXPECT_EQ(stored(), Sizes());
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumeGc, SparesWhatWasRestoredAfterItWasChosen) {
  const Id id = make_file(volume, {kRoot, "file"}, "bytes");
  unlink(volume, {kRoot, "file"});
  const int64_t removed_ms = stat(volume, id).removed_ms;
  restore(volume, "file", {});
  EXPECT_EQ(purge(volume, {&id, 1}, removed_ms).inodes, 0);
  std::this_thread::sleep_for(20ms);
  unlink(volume, {kRoot, "file"});
  EXPECT_EQ(purge(volume, {&id, 1}, removed_ms).inodes, 0);
}

TEST_F(VolumeGc, PacksRowsAndSmallObjectsOnceTheyHaveSettled) {
  std::map<Id, std::string> files;
  for (const size_t size : {100, 5000, 60000, 70000, 500000}) {
    const std::string bytes = random_bytes(size, size);
    files[make_file(volume, {kRoot, std::to_string(size)}, bytes)] = bytes;
  }
  const Id copy = clone_of(files.rbegin()->first, {kRoot, "copy"});
  files[copy] = files.rbegin()->second;
  const Inode before = stat(volume, copy);
  EXPECT_EQ(collect_garbage(volume, {}).moved_bytes, 0);
  collect_garbage(volume, kAtOnce);
  EXPECT_EQ(collect_garbage(volume, kAtOnce).moved_bytes, 0);
  EXPECT_EQ(stored(), Sizes{635000});
  for (const auto& [id, bytes] : files) EXPECT_TRUE(read_all(volume, id) == bytes);
  EXPECT_EQ(stat(volume, copy).version, before.version);
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumeGc, RewritesAMostlyDeadObjectUnderAReaderAndKeepsClonesShared) {
  const std::string bytes = random_bytes(8 * kMiB, 1);
  const Id id = make_file(volume, {kRoot, "file"}, bytes);
  edit_file(volume, id, [&](Edit& edit) { truncate(edit, id, 3 * kMiB); });
  const Id copy = clone_of(id, {kRoot, "copy"});
  edit_file(volume, id, [&](Edit& edit) { punch(edit, id, {0, kMiB}, false); });
  const auto reader = open_another();
  const auto file = reader->files().share(copy);
  ASSERT_EQ(read_all(*reader, copy).size(), 3 * kMiB);
  EXPECT_EQ(collect_garbage(volume, kAtOnce).moved_bytes, 0);
  for (int run = 0; run < 2; ++run) collect_garbage(volume, {.grace = {}, .compacts = true});
  EXPECT_EQ(stored(), Sizes{3 * kMiB});
  EXPECT_TRUE(read_all(*reader, copy) == bytes.substr(0, 3 * kMiB));
  EXPECT_TRUE(read_all(volume, id) == std::string(kMiB, '\0') + bytes.substr(kMiB, 2 * kMiB));
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumeGc, JoinsShortExtentsUnlessTheyAreShared) {
  const std::string bytes = random_bytes(2 * kMiB, 1);
  const auto scatter = [&](const char* name) {
    const auto file = volume.files().share(make_file(volume, {kRoot, name}));
    for (uint64_t at = bytes.size(); at > 0; at -= 16 * kKiB)
      file->write(at - (16 * kKiB), bytes.substr(at - (16 * kKiB), 16 * kKiB), 0);
    file->commit(false, 0);
    return file->id();
  };
  const Id alone = scatter("alone");
  const Id shared = clone_of(scatter("cloned"), {kRoot, "copy"});
  for (int run = 0; run < 2; ++run) collect_garbage(volume, {.grace = {}, .compacts = true});
  EXPECT_EQ(stat(volume, alone).extents, 1);
  EXPECT_EQ(stat(volume, shared).extents, 128);
  EXPECT_EQ(stored(), (Sizes{2 * kMiB, 2 * kMiB}));
  EXPECT_TRUE(read_all(volume, alone) == bytes);
}

TEST_F(VolumeGc, MakesRoomInAPoolThatIsTooFullToPack) {
  make_file(volume, {kRoot, "small"}, random_bytes(5000, 1));
  make_file(volume, {kRoot, "removed"}, random_bytes(kMiB, 2));
  unlink(volume, {kRoot, "removed"});
  volume.enrolment().leave();
  Volume collector(catalog, description.name,
                   faulty_opener([](std::string_view operation, const std::string& key) {
                     if (operation == "append") throw system_error(ENOSPC, "write", key);
                   }));
  EXPECT_EQ(collect_garbage(collector, kAtOnce).problems.size(), 1);
  EXPECT_EQ(stored(), Sizes());
}

TEST_F(VolumeGc, RunsInTheBackgroundOnceInAnInterval) {
  const Schedule schedule{.first_look = {}, .between_looks = 10ms, .gc = kAtOnce};
  for (const bool is_for_all : {false, true}) {
    make_file(volume, {kRoot, "file"}, "bytes");
    unlink(volume, {kRoot, "file"});
    const auto upkeep = is_for_all ? std::make_unique<Upkeep>(url, opener, schedule)
                                   : std::make_unique<Upkeep>(volume, schedule);
    std::this_thread::sleep_for(200ms);
    EXPECT_EQ(count_rows("inodes"), 2);
    volume.tables().transact({}, [&](Scope& scope) {
      scope.transaction().post("UPDATE volumes SET collected_ms = 0 WHERE id = $1",
                               {description.id});
    });
    for (const auto start = Clock::now(); count_rows("inodes") > 1;
         std::this_thread::sleep_for(5ms))
      ASSERT_LT(since(start), 30s);
  }
}

}  // namespace
}  // namespace headrace::volume
