// Volumes over three servers. tests/python/test_partitions.py runs them, with its servers.
#include "base/workers.h"
#include "volume/dump.h"
#include "volume/mortal_database.h"
#include "volume/upkeep_fixture.h"

namespace headrace::volume {
namespace {

class VolumePartitions : public UpkeepTest {
 protected:
  void SetUp() override {
    if (test_partitions().size() != 2) GTEST_SKIP() << "it needs two HEADRACE_TEST_PARTITIONS";
    for (size_t server = 0; server < on.size(); ++server)
      on.at(server) = directory_on(server, {kRoot, std::to_string(server)});
  }

  Id directory_on(size_t server, const Name& name) {
    const Id id = volume.enrolment().id_near(volume.tables().map().home_of(server)->first);
    volume.session().run({.shared = {name.directory}},
                         [&](Edit& edit) { make(edit, id, name, {.mode = S_IFDIR | 0755}); });
    return id;
  }

  // It has come to every server already, and has drawn ids there.
  std::unique_ptr<Volume> open_mortal(Fate& fate) {
    auto mortal = std::make_unique<Volume>(
        Catalog(std::make_shared<MortalDatabase>(db::open_database(url), fate)), description.name,
        opener, Options{.session = {.lease = std::chrono::hours(1)}});
    for (const Id directory : on) make(*mortal, {directory, random_id()}, {});
    mortal->session().run({}, [](Edit&) {}, true);
    fate.prepares = 0;
    fate.begun.clear();
    return mortal;
  }

  void end_leases() const {
    volume.tables().transact({}, [](Scope& scope) {
      scope.range(0).post(
          "UPDATE @sessions SET lease_ms = 1, beat_ms = 1 WHERE lease_ms >= 3600000");
    });
  }

  size_t count_prepared() const {
    db::Federation& federation = *volume.tables().map().federation;
    return federation.count_prepared(0) + federation.count_prepared(1) +
           federation.count_prepared(2);
  }

  int64_t count_decisions() const {
    return volume.tables().get([&](Scope& scope) {
      int64_t count = 0;
      for (size_t server = 0; server < on.size(); ++server) {
        count +=
            scope.on(server)
                .query(fmt::format("SELECT count(*) FROM {}_decisions", scope.tables().map().token))
                .at(0)
                .integer(0);
      }
      return count;
    });
  }

  std::array<Id, 3> on{};  // A directory on each server.
};

// Two prepares, the commit and two settlings, each with a step before it and one after.
constexpr int kSteps = 10;
constexpr int kFirstDecidedStep = 5;

TEST_F(VolumePartitions, AKilledClientsRenameIsWholeOrUndone) {
  size_t left_prepared = 0;
  for (int step = 0; step < kSteps; ++step) {
    SCOPED_TRACE(step);
    const std::string name = fmt::format("f{}", step);
    const Id file = make_file(volume, {on[0], name}, name);
    rename(volume, {on[0], name}, {on[1], name});
    Fate fate{.is_fatal = true};
    const auto mortal = open_mortal(fate);
    fate.steps_left = step;
    refusal_of([&] { rename(*mortal, {on[1], name}, {on[2], name}); });
    ASSERT_TRUE(fate.has_struck);
    left_prepared += count_prepared();
    // A reader and a writer each get past what it has left.
    if (step % 2 == 1) link(volume, file, {on[2], name + "-link"});
    const bool has_moved = step >= kFirstDecidedStep;
    EXPECT_EQ(lookup(volume, {on[2], name}).has_value(), has_moved);
    EXPECT_EQ(lookup(volume, {on[1], name}).has_value(), !has_moved);
    EXPECT_EQ(stat(volume, file).parent, has_moved ? on[2] : on[1]);
    EXPECT_EQ(count_prepared(), 0);
  }
  EXPECT_EQ(problems_of(volume), Words());
  // Not for each step, since a heartbeat may have come first.
  EXPECT_GT(left_prepared, 0);
  EXPECT_GT(count_decisions(), 0);
  tidy_partitions(volume.tables());
  EXPECT_EQ(count_decisions(), 0);
}

TEST_F(VolumePartitions, ACommitWhoseConnectionBreaksHappensOnce) {
  Fate fate;
  const auto mortal = open_mortal(fate);
  const Id file = make_file(volume, {on[0], "f"});
  const Id other = make_file(volume, {on[0], "g"});
  rename(volume, {on[0], "f"}, {on[1], "x"});
  rename(volume, {on[0], "g"}, {on[2], "x"});
  for (int step = 0; step < kSteps; ++step) {
    fate.has_struck = false;
    fate.steps_left = step;
    rename(*mortal, {on[1], "x"}, {on[2], "x"}, Renaming::kExchange);
    EXPECT_TRUE(fate.has_struck) << step;
    EXPECT_EQ(lookup(volume, {on[1], "x"}).value_or(Inode()).id, step % 2 == 0 ? other : file)
        << step;
  }
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumePartitions, WorkInOneDirectoryKeepsToItsServer) {
  Fate fate;
  const auto mortal = open_mortal(fate);
  const Id file = make_file(*mortal, {on[2], "f"}, "bytes");
  link(*mortal, file, {on[2], "g"});
  rename(*mortal, {on[2], "f"}, {on[2], "h"});
  EXPECT_EQ(read_all(*mortal, lookup(*mortal, {on[2], "h"}).value_or(Inode()).id), "bytes");
  mortal->files().share(file)->commit(true, 0);
  EXPECT_EQ(fate.prepares, 0);
  EXPECT_GE(fate.begun.size(), 6);
  for (const auto& [server, access] : fate.begun)
    EXPECT_EQ(server, volume.tables().map().servers[2].database->name());
}

TEST_F(VolumePartitions, JobsOfDifferentServersShareNoTransaction) {
  Fate fate;
  const auto mortal = open_mortal(fate);
  std::vector<Job> jobs;
  for (const Id directory : {on[1], on[1], on[2], on[0], on[1]}) {
    const Name name{directory, fmt::format("n{}", jobs.size())};
    jobs.push_back(
        {{.shared = {directory}}, [name, id = new_id(*mortal, directory, S_IFREG)](Edit& edit) {
           make(edit, id, name, {});
         }});
  }
  mortal->session().run_all(jobs);
  EXPECT_EQ(fate.prepares, 0);
  EXPECT_EQ(fate.begun.size(), 4);
  EXPECT_TRUE(lookup(volume, {on[1], "n4"}));
}

TEST_F(VolumePartitions, ASyncReachesTheServersOfEarlierCommits) {
  Fate fate;
  const auto mortal = open_mortal(fate);
  make(*mortal, {on[1], "earlier"}, {});
  const Id file = make(*mortal, {on[2], "f"}, {}).id;
  fate.begun.clear();
  mortal->session().run_on_file(file, [](Edit&) {}, true);
  const auto& servers = volume.tables().map().servers;
  EXPECT_EQ(fate.begun.back(), std::pair(servers[2].database->name(), db::Access::kWrite));
  run_sql("UPDATE @sessions SET commits = commits - 1 WHERE lease_ms >= 3600000");
  // What was synced cannot have been lost, so no file is blamed.
  EXPECT_EQ(refusal_of([&] { mortal->session().run_on_file(on[1], [](Edit&) {}, true); }), 0);
  EXPECT_EQ(refusal_of([&] { mortal->session().run_on_file(file, [](Edit&) {}, true); }), 0);
}

TEST_F(VolumePartitions, GarbageCollectionGoesByTheDecision) {
  const std::string bytes = random_bytes(2 * kMiB, 1);
  // The file's server decides, and the object's row is only prepared.
  for (const int step : {2, 3}) {
    const Id file = make_file(volume, {on[1], fmt::format("f{}", step)});
    Fate fate{.is_fatal = true};
    const auto mortal = open_mortal(fate);
    Draft draft(*mortal->pool(), mortal->enrolment(), on[2]);
    draft.write(0, bytes);
    const Written written = draft.finish(false);
    fate.steps_left = step;
    EXPECT_EQ(refusal_of([&] {
                mortal->session().run({.taken = {file}},
                                      [&](Edit& edit) { splice(edit, file, written); });
              }),
              EIO);
    end_leases();
    const bool is_committed = step == 3;
    // A dry run's scan meets it unsettled.
    EXPECT_EQ(collect_garbage(volume, {.grace = {}, .is_dry_run = true}).orphans,
              is_committed ? 0 : 1);
    const Collected done = collect_garbage(volume, kAtOnce);
    EXPECT_EQ(done.sessions, 1);
    EXPECT_EQ(done.orphans, is_committed ? 0 : 1);
    EXPECT_EQ(stored().size(), is_committed ? 1 : 0);
    EXPECT_TRUE(read_all(volume, file) == (is_committed ? bytes : ""));
  }
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumePartitions, ASessionTakenForDeadCannotTurnToAnotherServer) {
  const Id file = make_file(volume, {on[2], "f"});
  const auto other = open_another({.session = {.lease = std::chrono::hours(1)}});
  Draft draft(*other->pool(), other->enrolment(), on[2]);
  draft.write(0, random_bytes(2 * kMiB, 1));
  const Written written = draft.finish(false);
  volume.tables().transact({}, [&](Scope& scope) { erase_session(scope, written.session); });
  const auto commit = [&](Edit& edit) { splice(edit, file, written); };
  EXPECT_TRUE(
      fails([&] { other->session().run({.taken = {file}}, commit); }, Code::kIo, "given up"));
}

// Whether each inode's row and its entry name the same directory.
bool is_of_one_moment(std::string_view dumped) {
  DumpDecoder decoder(
      [&](std::span<char> into) {
        const size_t count = dumped.copy(into.data(), into.size());
        dumped.remove_prefix(count);
        return count;
      },
      "dump");
  std::set<std::pair<int64_t, int64_t>> by_inode;
  std::set<std::pair<int64_t, int64_t>> by_entry = {{kRoot, kRoot}};
  while (const auto page = decoder.next()) {
    for (const db::Row& row : page->rows) {
      if (page->table == 0) by_inode.emplace(row.integer(0), row.integer(16));
      if (page->table == 1) by_entry.emplace(row.integer(2), row.integer(0));
    }
  }
  return by_inode == by_entry;
}

TEST_F(VolumePartitions, RacingRenamesMakeNoLoopAndNoFalseAlarm) {
  std::array<Id, 3> moved{};
  for (size_t at = 0; at < moved.size(); ++at)
    moved.at(at) = directory_on(at, {on.at(at), fmt::format("m{}", at)});
  std::atomic<int> moves{0};
  std::atomic<int> looks{0};
  const auto move = [&](Volume& own, size_t thread, size_t round) {
    const Inode now = stat(own, moved.at(thread));
    const Id to = round % 2 == 0 ? moved.at((thread + 1) % 3) : on.at((thread + round) % 3);
    const int refusal = refusal_of([&] { rename(own, {now.parent, now.name}, {to, now.name}); });
    EXPECT_TRUE(refusal == 0 || refusal == EINVAL) << refusal;
    ++moves;
  };
  const auto look = [&](Volume& own) {
    ++looks;
    EXPECT_EQ(problems_of(own), Words());
    std::string bytes;
    dump(catalog, description.name, [&](std::string_view more) { bytes += more; });
    EXPECT_TRUE(is_of_one_moment(bytes));
  };
  parallel_for(4, 4, [&](size_t thread) {
    const auto own = open_another();
    for (size_t round = 0; moves < 100 || looks < 8; ++round) {
      check_interrupt();
      thread == 3 ? look(*own) : move(*own, thread, round);
    }
  });
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumePartitions, AProcessLearnsOfAServerThatIsAddedUnderIt) {
  const Description small = create({});
  Volume old(catalog, small.name, opener);
  Volume collector(catalog, small.name, opener);
  Volume reader(catalog, small.name, opener);
  const Id before = make_file(old, {kRoot, "before"}, "x");
  EXPECT_EQ(add_server(catalog.tables_of(small), test_partitions()[0]), 1);
  open_ranges(catalog.tables_of(small));
  Id directory = 0;
  {
    Volume fresh(Catalog(url), small.name, opener);
    for (int number = 0; number < 3; ++number)
      directory = std::max(directory, make_directory(fresh, {kRoot, std::to_string(number)}));
    ASSERT_EQ(fresh.tables().range_of(directory).server, 1);
    make_file(fresh, {directory, "after"}, random_bytes(2 * kMiB, 1));
  }
  // These have done nothing since they were opened. The new object is no orphan.
  ASSERT_FALSE(collector.tables().map().federation || reader.tables().map().federation);
  EXPECT_EQ(list(reader, kRoot, "", 10).size(), 4);
  EXPECT_EQ(collect_garbage(collector, kAtOnce).orphans, 0);
  rename(old, {kRoot, "before"}, {directory, "moved"});
  EXPECT_EQ(lookup(collector, {directory, "moved"}).value_or(Inode()).id, before);
  EXPECT_TRUE(read_all(old, lookup(old, {directory, "after"}).value_or(Inode()).id) ==
              random_bytes(2 * kMiB, 1));
  EXPECT_EQ(problems_of(old), Words());
}

TEST_F(VolumePartitions, AFullRangeIsReplacedOnTheServerWithMostRoom) {
  set_capacity(volume.tables(), 1, uint64_t{100} << 40);
  set_split_at(volume.tables(), 400);
  const auto other = open_another();
  std::set<Id> files;
  for (int number = 0; number < 120; ++number)
    files.insert(make(*other, {on[2], std::to_string(number)}, {}).id);
  const std::vector<Range>& ranges = other->tables().ranges();
  ASSERT_EQ(ranges.size(), 4);
  EXPECT_EQ(ranges[2].state, Range::State::kFull);
  EXPECT_EQ(std::tie(ranges[3].server, ranges[3].state), std::tuple(1, Range::State::kOpen));
  EXPECT_LT(*files.rbegin(), ranges[2].end);
  std::multiset<size_t> used;
  for (int number = 0; number < 6; ++number)
    used.insert(
        other->tables().range_of(make_directory(*other, {on[0], std::to_string(number)})).number);
  EXPECT_EQ(used, (std::multiset<size_t>{0, 0, 1, 1, 3, 3}));
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumePartitions, TheLastRangeSplitsWhenItHasNoIdLeft) {
  run_sql("UPDATE @counter SET next_id = $1", {kRangeIds - 4});
  const auto other = open_another();
  std::multiset<size_t> used;
  for (int number = 0; number < 4; ++number) {
    const Id id = make(*other, {on[2], std::to_string(number)}, {}).id;
    used.insert(volume.tables().range_of(id).number);
    EXPECT_EQ(stat(volume, id).name, std::to_string(number));
  }
  EXPECT_EQ(used, (std::multiset<size_t>{2, 2, 3, 3}));
}

}  // namespace
}  // namespace headrace::volume
