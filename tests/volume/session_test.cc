#include "volume/contents.h"
#include "volume/fixture.h"

namespace headrace::volume {
namespace {

// A server, whatever it really is, that loses the connection around a commit. Two turns in four
// pass: one to find the commit, and one to confirm it.
class FlakyDatabase final : public db::Database {
 public:
  explicit FlakyDatabase(std::shared_ptr<db::Database> real) : real_(std::move(real)) {}

  const std::string& name() const override { return real_->name(); }
  bool is_sqlite() const override { return false; }
  void read(const Work& work) override { real_->read(work); }
  std::unique_ptr<db::Branch> begin(db::Access access) override { return real_->begin(access); }
  std::shared_ptr<db::Database> peer(const std::string& url) override { return real_->peer(url); }

  void transact(const Work& work, db::Durability durability) override {
    const unsigned turn = is_flaky ? ++turns : 0;
    real_->transact(
        [&](db::Transaction& transaction) {
          work(transaction);
          if (turn % 4 == 1) throw Error(Code::kIo, "the connection broke before the commit");
        },
        durability);
    if (turn % 4 == 2) throw Error(Code::kIo, "the connection broke after the commit");
  }

  std::atomic<bool> is_flaky{false};
  std::atomic<unsigned> turns{0};

 private:
  std::shared_ptr<db::Database> real_;
};

class VolumeSession : public VolumeTest {
 protected:
  void in_all_ranges(std::string_view statement) {
    volume.tables().transact({}, [&](Scope& scope) {
      for (const Range& range : scope.tables().ranges())
        scope.range(range.number).execute(statement);
    });
  }
};

TEST_F(VolumeSession, ACommitInDoubtHappensOnce) {
  if (!test_partitions().empty()) GTEST_SKIP() << "partitions_test.cc breaks commits over several";
  const auto database = std::make_shared<FlakyDatabase>(db::open_database(url));
  Volume flaky(Catalog(database), description.name, opener);
  database->is_flaky = true;
  const Id directory = make_directory(flaky, {kRoot, "d"});
  const Id other = make_directory(flaky, {kRoot, "e"});
  const Id file = make_file(flaky, {directory, "f"}, random_bytes(kMiB, 1));
  link(flaky, file, {other, "g"});
  const Id second = make_file(flaky, {other, "h"}, "second");
  rename(flaky, {directory, "f"}, {other, "h"}, Renaming::kExchange);
  unlink(flaky, {other, "g"});
  EXPECT_GE(database->turns, 24);
  database->is_flaky = false;
  EXPECT_EQ(lookup(volume, {directory, "f"}).value_or(Inode()).id, second);
  EXPECT_EQ(stat(volume, file).links, 1);
  EXPECT_EQ(stat(volume, kRoot).links, 4);
  EXPECT_EQ(volume.tables().get(read_quotas).at(kRoot).used, Usage(kMiB + 6, 5));
}

TEST_F(VolumeSession, ALateRefusalUndoesOnlyItsOwnJob) {
  std::vector<Job> jobs;
  for (const std::string name : {"a", "b", "a", "c"}) {
    jobs.push_back({{.shared = {kRoot}}, [name, id = new_id(volume, kRoot, S_IFREG)](Edit& edit) {
                      make(edit, id, {kRoot, name}, {});
                      if (name == "b") throw Refusal(EPERM, name);
                    }});
  }
  volume.session().run_all(jobs);
  std::vector<int> refusals;
  refusals.reserve(jobs.size());
  for (const Job& job : jobs) {
    refusals.push_back(refusal_of([&] {
      if (job.failure) std::rethrow_exception(job.failure);
    }));
  }
  EXPECT_EQ(refusals, (std::vector{0, EPERM, EEXIST, 0}));
  EXPECT_EQ(list(volume, kRoot, "", 10).size(), 2);
}

// The count going back is what the session sees of a crash. The mount's tests crash PostgreSQL.
TEST_F(VolumeSession, AWriterHearsOfItsLostCommits) {
  Volume own(Catalog(std::make_shared<FlakyDatabase>(db::open_database(url))), description.name,
             opener);
  const Id synced = make_file(own, {kRoot, "synced"}, "x");
  own.files().share(synced)->commit(true, 0);
  const Id unsynced = make_file(own, {kRoot, "unsynced"}, "x");
  in_all_ranges("UPDATE @sessions SET commits = commits - 1 WHERE commits > 0");
  const std::shared_ptr<File> file = own.files().share(unsynced);
  file->write(1, "y", 0);
  EXPECT_EQ(refusal_of([&] { file->commit(false, 0); }), EIO);
  EXPECT_EQ(refusal_of([&] { file->write(2, "z", 0); }), EIO);
  EXPECT_EQ(refusal_of([&] { file->commit(true, 0); }), EIO);
  EXPECT_EQ(refusal_of([&] { own.files().share(synced)->commit(true, 0); }), 0);
  write_at(own, unsynced, 1, "again");
  EXPECT_EQ(read_all(own, unsynced), "xagain");
}

TEST_F(VolumeSession, OneTakenForDeadCannotCommitItsUploadsAndThenGoesOn) {
  const Id id = make_file(volume, {kRoot, "f"});
  volume.files().share(id)->commit(true, 0);
  const std::shared_ptr<File> file = volume.files().share(id);
  file->write(0, random_bytes(kObjectBytes, 1), 0);
  in_all_ranges("DELETE FROM @sessions");
  EXPECT_TRUE(fails([&] { file->commit(false, 0); }, Code::kIo, "uploads were given up"));
  EXPECT_EQ(stat(volume, id).size, 0);
  write_at(volume, id, 0, random_bytes(kMiB, 2));
  EXPECT_TRUE(read_all(volume, id) == random_bytes(kMiB, 2));
}

TEST_F(VolumeSession, ALapsedLockPassesOnAndItsHolderCannotCommit) {
  const Id id = make_file(volume, {kRoot, "f"});
  const std::chrono::hours hour(1);
  const auto other = open_another({.session = {.lease = hour, .beat = hour}});
  const FileLock whole{.type = FileLock::Type::kExclusive, .owner = 1};
  ASSERT_TRUE(other->locks().set(id, whole));
  EXPECT_FALSE(volume.locks().set(id, whole));
  in_all_ranges("UPDATE @sessions SET lease_ms = -1 WHERE lease_ms = 3600000");
  EXPECT_TRUE(volume.locks().set(id, whole));
  EXPECT_TRUE(fails([&] { write_at(*other, id, 0, "late"); }, Code::kIo, "lapsed"));
  ASSERT_TRUE(volume.locks().set(id, {.owner = 1}));
  EXPECT_EQ(refusal_of([&] { other->locks().set(id, whole); }), EIO);
  EXPECT_TRUE(other->locks().set(id, {.owner = 1}) && other->locks().set(id, whole));
  EXPECT_EQ(read_all(volume, id), "");
}

TEST_F(VolumeSession, RangesOfLocksSplitAndJoin) {
  using enum FileLock::Type;
  const Id id = make_file(volume, {kRoot, "f"});
  const auto other = open_another();
  const auto set = [&](FileLock::Type type, int64_t first, int64_t last) {
    return volume.locks().set(id, {type, false, 1, first, last});
  };
  const auto seen = [&](FileLock::Type type, int64_t byte) {
    const FileLock found =
        other->locks().conflict(id, {type, false, 1, byte, byte}).value_or(FileLock{.last = 0});
    return std::pair(found.first, found.last);
  };
  using Pair = std::pair<int64_t, int64_t>;
  ASSERT_TRUE(set(kExclusive, 10, 19) && set(kExclusive, 20, 39) && set(kShared, 25, 29));
  EXPECT_EQ(seen(kShared, 12), Pair(10, 24));
  EXPECT_EQ(seen(kShared, 27), Pair(0, 0));
  EXPECT_EQ(seen(kExclusive, 27), Pair(25, 29));
  ASSERT_TRUE(set(kNone, 0, 34));
  EXPECT_EQ(seen(kExclusive, 12), Pair(0, 0));
  EXPECT_EQ(seen(kShared, 39), Pair(35, 39));
  EXPECT_TRUE(other->locks().set(id, {kExclusive, true, 1}));
}

}  // namespace
}  // namespace headrace::volume
