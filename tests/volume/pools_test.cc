#include <thread>

#include "support/dice.h"
#include "support/faulty_store.h"
#include "volume/pools_fixture.h"

namespace headrace::volume {
namespace {

TEST_F(PoolsTest, RepairRestoresWhatLostMembersHad) {
  use_pool("erasure:4+2", 8);
  add_files(12);
  add_file("large", 3 * kMiB);
  EXPECT_EQ(count_shards(), 13 * 6);
  unplug("pool");
  unplug("d3");
  EXPECT_TRUE(are_whole(volume));
  EXPECT_EQ(health(), "degraded 13");
  EXPECT_EQ(repair(Patience::kUsual).tended.objects, 0);
  EXPECT_GT(repair().tended.objects, 8);
  EXPECT_EQ(health(), "healthy 13");
  unplug("d1");
  unplug("d2");
  EXPECT_TRUE(are_whole(volume));
  unplug("d4");
  EXPECT_EQ(health(), "failed 13");
  EXPECT_TRUE(fails([&] { read_path("large"); }, Code::kCorrupt, "fewer than 4 of its 6"));
  EXPECT_EQ(problems_of(volume).size(), 13);
  EXPECT_TRUE(problems_of(volume).contains("missing large"));
  for (const char* name : {"pool", "d1", "d2", "d3", "d4"}) plug(name);
  repair();
  collect_garbage(*open_another(), kAtOnce);
  EXPECT_EQ(problems_of(volume), Words());
  EXPECT_EQ(count_shards(), health_of(members()).pools[0].objects * 6);
}

TEST_F(PoolsTest, ARepairInSmallStepsWritesTheSameBytes) {
  use_pool("erasure:2+1", 4);
  add_file("large", (5 * kMiB) + 77);
  const Object object = object_of_file("large");
  shard_file("large", 0).remove();
  EXPECT_EQ(Mender(volume, Patience::kNone).mend(object.id, true, 64 * kKiB), Mended::kDone);
  EXPECT_EQ(problems_of(volume), Words());
  shard_file("large", 1).remove();
  EXPECT_TRUE(are_whole(volume));
}

TEST(Pacer, StepsGrowWhileItFallsBehind) {
  EXPECT_EQ(Pacer(0).step_bytes(), kNever);
  Pacer pacer(kMiB);
  std::vector<uint64_t> steps;
  for (int object = 0; object < 5; ++object) {
    pacer.spend(kKiB);
    steps.push_back(pacer.step_bytes());
    sleep_interruptibly(std::chrono::milliseconds(2));
  }
  EXPECT_EQ(steps, (std::vector{64 * kKiB, 256 * kKiB, kMiB, 4 * kMiB, kNever}));
}

TEST_F(PoolsTest, TheMostEndangeredAreRepairedFirst) {
  use_pool("replicas:3", 5);
  add_files(30, 70'000);
  unplug("d1");
  unplug("d2");
  const Situation before = assess(members(), Patience::kWatching);
  std::map<Id, int> margins;
  for (const auto& [name, content] : files) {
    const Object object = object_of_file(name);
    margins[object.id] = plan_for(before, object.id, Placement::decode(object.version)).margin;
  }
  std::mutex mutex;
  std::vector<int> order;
  Volume watched(
      catalog, description.name, faulty_opener([&](std::string_view step, const std::string& key) {
        const auto name = ShardName::parse(key.substr(key.rfind('/', key.rfind('/') - 1) + 1));
        const std::lock_guard lock(mutex);
        if (step == "commit" && name) order.push_back(margins.at(name->object));
      }));
  Mender mender(watched, Patience::kNone);
  repair_pools(watched, mender, 0);
  ASSERT_FALSE(order.empty());
  EXPECT_TRUE(std::ranges::is_sorted(order));
  EXPECT_EQ(std::pair(order.front(), order.back()), std::pair(0, 1));
}

TEST_F(PoolsTest, AWriteNeedsItsMarginAndNeverLandsOnAnUnmountedDisk) {
  use_pool("erasure:2+2", 4);
  add_files(1);
  unplug("d1");
  add_files(1);
  EXPECT_FALSE(std::filesystem::exists(place("d1")));
  EXPECT_EQ(Placement::decode(object_of_file("f1").version).members().size(), 3);
  unplug("d2");
  EXPECT_TRUE(fails([&] { make_file(volume, {kRoot, "x"}, random_bytes(100'000, 1)); }, Code::kIo,
                    "2 of the 3 shards"));
  plug("d1");
  plug("d2");
  EXPECT_EQ(count_shards(), 7);
  EXPECT_EQ(repair().tended.objects, 1);
  EXPECT_EQ(health(), "healthy 2");
  EXPECT_TRUE(are_whole(volume));
}

TEST_F(PoolsTest, DamageIsFoundByReadsAndScrubsAndRepaired) {
  use_pool("erasure:2+1", 3);
  add_files(3);
  flip_bit(shard_file("f0", 1), 70'000);
  flip_bit(shard_file("f1", 2), 5);
  shard_file("f2", 2).remove();
  // A read goes round a member that a busy machine has made late.
  for (int attempt = 0; attempt < 300 && health() == "healthy 3"; ++attempt) {
    EXPECT_TRUE(are_whole(volume));
    volume.pool()->tend(true);
    sleep_interruptibly(std::chrono::milliseconds(attempt));
  }
  EXPECT_EQ(health(), "degraded 3");
  EXPECT_GE(repair().tended.objects, 1);
  Pacer pacer(0);
  EXPECT_EQ(
      scrub_some(volume, Mender(volume, Patience::kWatching), 0, std::chrono::hours(1), pacer), 0);
  repair();
  EXPECT_EQ(problems_of(volume), Words());
  flip_bit(shard_file("f1", 2), 5);
  EXPECT_EQ(problems_of(volume), Words{"shard ?"});
  EXPECT_EQ(problems_of(volume, {.reads_data = true, .repairs = true}), Words{"shard ? repaired"});
  EXPECT_EQ(health(), "healthy 3");
  EXPECT_EQ(count_shards(), 9);
}

TEST_F(PoolsTest, OnePlaceGrowsIntoCopiesAndACodeUnderAnOpenFile) {
  add_files(8);
  const auto reader = open_another();
  EXPECT_TRUE(are_whole(*reader));
  const Inode before = find_spot(volume, "f0").inode;
  use_pool("replicas:3", 3);
  EXPECT_EQ(health(), "moving 8");
  repair();
  EXPECT_EQ(count_shards(), 24);
  use_pool("replicas:2", 3);
  repair();
  EXPECT_EQ(count_shards(), 16);
  use_pool("erasure:3+2", 5);
  repair();
  EXPECT_EQ(count_shards(), 40);
  EXPECT_EQ(health(), "healthy 8");
  EXPECT_TRUE(are_whole(*reader));
  EXPECT_EQ(find_spot(volume, "f0").inode.version, before.version);
  EXPECT_EQ(find_spot(volume, "f0").inode.changed_ns, before.changed_ns);
}

TEST_F(PoolsTest, ACopyIsNotDroppedInFavourOfADamagedOne) {
  use_pool("replicas:2", 2);
  add_files(6);
  for (const auto& [name, content] : files) flip_bit(shard_file(name, 0), 0);
  use_pool("replicas:1", 2);
  repair();
  EXPECT_TRUE(are_whole(*open_another()));
}

TEST_F(PoolsTest, ParityIsNotDroppedInFavourOfDamagedShardsWhileAMemberLeaves) {
  use_pool("erasure:2+2", 4);
  add_files(12);
  const MemberId leaver = members().layout()->pools[0].members.back().id;
  for (const auto& [name, content] : files) {
    const std::vector<MemberId> holders = Placement::decode(object_of_file(name).version).members();
    for (unsigned shard = 0, left = 2; left > 0; ++shard) {
      if (holders[shard] == leaver) continue;
      flip_bit(shard_file(name, shard), 0);
      --left;
    }
  }
  use_pool("erasure:2+1", 3);
  repair();
  EXPECT_TRUE(are_whole(*open_another()));
}

TEST_F(PoolsTest, KnownDamageOutlastsItsMembersSilence) {
  use_pool("erasure:2+1", 3);
  add_files(1);
  flip_bit(shard_file("f0", 2), 5);
  const MemberId member = Placement::decode(object_of_file("f0").version).members().at(2);
  const std::string name =
      std::filesystem::path(members().layout()->find(member)->place).filename();
  Pacer pacer(0);
  scrub_some(volume, Mender(volume, Patience::kWatching), 0, std::chrono::hours(1), pacer);
  unplug(name);
  repair(Patience::kUsual);
  plug(name);
  EXPECT_EQ(health(), "degraded 1");
  repair();
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(PoolsTest, AMemberLeavesOnlyOnceNothingCanComeToNeedIt) {
  use_pool("replicas:2", 2);
  add_files(5);
  Draft draft(*volume.pool(), volume.enrolment(), kRoot);
  draft.write(0, files["late"] = random_bytes(100'000, 5));
  const Written written = draft.finish();
  change(with_member(*members().layout(), "hot", {place("new")}, opener));
  change(with_state(*members().layout(), place("d1"), MemberState::kDraining, opener));
  EXPECT_TRUE(repair().has_leavers);
  const Id late = make(volume, {kRoot, "late"}, {}).id;
  volume.session().run({.taken = {late}}, [&](Edit& edit) { splice(edit, late, written); });
  EXPECT_EQ(repair().removed, std::vector{place("d1")});
  EXPECT_TRUE(std::filesystem::is_empty(place("d1")));
  unplug("pool");
  EXPECT_TRUE(are_whole(volume));
}

TEST_F(PoolsTest, UploadsThatWaitCountByTheirBuffers) {
  std::mutex mutex;
  int under_way = 0;
  int most = 0;
  const Opener slow = faulty_opener([&](std::string_view step, const std::string& key) {
    if (key.ends_with("tenure") || key.ends_with("progress")) return;
    if (step == "commit") sleep_interruptibly(std::chrono::milliseconds(50));
    const std::lock_guard lock(mutex);
    under_way += step == "append" ? 1 : -1;
    most = std::max(most, under_way);
  });
  Volume behind(catalog, description.name, slow, {.room = std::make_shared<Room>(2 * kMiB)});
  parallel_for(24, 24, [&](size_t number) {
    Draft draft(*behind.pool(), behind.enrolment(), kRoot);
    draft.write(0, random_bytes(600 * kKiB, number));
    draft.finish();
  });
  EXPECT_GE(most, 1);
  EXPECT_LE(most, 8);
}

TEST_F(PoolsTest, OneFolderCannotBeTwoMembers) {
  add_files(1);
  std::filesystem::create_directory_symlink(place("pool"), place("d1"));
  EXPECT_TRUE(fails([&] { use_pool("replicas:2", 2); }, Code::kUsage, "same place"));
  std::filesystem::remove(place("d1"));
  use_pool("replicas:2", 3);
  repair();
  add_files(6);
  std::filesystem::rename(place("d1"), place("x"));
  std::filesystem::rename(place("d2"), place("d1"));
  std::filesystem::rename(place("x"), place("d2"));
  EXPECT_EQ(collect_garbage(volume, kAtOnce).orphans, 0);
  EXPECT_EQ(call_roll(members(), *members().layout()).failures.size(), 2);
}

TEST_F(PoolsTest, RowsFromBeforeAMoveFindTheirShardsAgain) {
  use_pool("erasure:2+1", 3);
  add_file("f", 2 * kMiB);
  const Object old = object_of_file("f");
  use_pool("replicas:2", 3);
  repair();
  run_sql("UPDATE @objects SET version = $1", {db::Bytes{old.version}});
  EXPECT_EQ(collect_garbage(volume, kAtOnce).orphans, 0);
  EXPECT_EQ(problems_of(volume), Words{"missing f"});
  EXPECT_TRUE(problems_of(volume, {.repairs = true}).contains("shard ? repaired"));
  EXPECT_TRUE(are_whole(*open_another()));
  EXPECT_EQ(health(), "healthy 1");
}

TEST_F(PoolsTest, TwoCopiesOnOneMemberCountAsOne) {
  use_pool("replicas:2", 2);
  add_files(1);
  const Object object = object_of_file("f0");
  const Placement twice = Placement::decode("1+1 0 0:5_7");
  (folder() / twice.name_of(object, 1).text()).write(files["f0"]);
  run_sql("UPDATE @objects SET version = $1", {db::Bytes{twice.encode()}});
  EXPECT_EQ(health(), "degraded 1");
  repair();
  unplug("pool");
  EXPECT_TRUE(are_whole(*open_another()));
}

TEST_F(PoolsTest, AMemberThatHangsForGoodHoldsUpNoRepairAndNoClosing) {
  use_pool("replicas:2", 3);
  add_files(6);
  const auto hung = std::make_shared<std::atomic<int>>(0);
  const auto may_return = std::make_shared<std::atomic<bool>>(false);
  const Opener hanging =
      faulty_opener([=, dead = place("d1/")](std::string_view, const std::string& key) {
        if (!key.starts_with(dead)) return;
        ++*hung;
        while (!*may_return) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      });
  for (int turn = 0; turn < 2; ++turn) {
    Volume own(catalog, description.name, hanging);
    Mender mender(own, Patience::kNone);
    const int before = *hung;
    EXPECT_EQ(repair_pools(own, mender, 0).tended.objects > 0, turn == 0);
    EXPECT_TRUE(turn == 0 || *hung == before);
  }
  unplug("d1");
  EXPECT_EQ(health(), "healthy 6");
  plug("d1");
  *may_return = true;
  while (!call_roll(open_another()->pool()->members(), *members().layout()).failures.empty())
    std::this_thread::yield();
}

TEST_F(PoolsTest, ALeaseHasOneHolderWhoStopsWhenItIsTaken) {
  const auto hourly = [](const JobRow&) { return std::chrono::hours(1); };
  const Tables& tables = volume.tables();
  auto first = Lease::take_if_due(tables, kScrubJob, hourly);
  ASSERT_TRUE(first);
  EXPECT_FALSE(Lease::take_if_due(tables, kScrubJob, hourly));
  std::thread([&] {
    const auto second = Lease::seize(tables, kScrubJob);
    second->set_mark(7);
    second->finish();
  }).join();
  EXPECT_TRUE(
      fails([] { sleep_interruptibly(std::chrono::minutes(1)); }, Code::kCancelled, "taken over"));
  first.reset();
  EXPECT_FALSE(Lease::take_if_due(tables, kScrubJob, hourly));
  tables.transact({}, [](Scope& scope) { call_for(scope, kScrubJob); });
  const auto third = Lease::take_if_due(tables, kScrubJob, hourly);
  ASSERT_TRUE(third);
  EXPECT_EQ(third->row().mark, 7);
}

// From the so-manieth step of a store on, all fail, as for a process that has been killed.
TEST_F(PoolsTest, AMoveThatStopsAtAnyStepLosesAndLeaksNothing) {
  use_pool("erasure:2+1", 4);
  add_files(3, 1'100'000);
  for (uint64_t seed = 0; seed < seeds(25); ++seed) {
    Dice dice(seed);
    const auto scheme = dice.pick<std::string_view>(
        {"erasure:2+1", "erasure:2+2", "erasure:3+1", "replicas:2", "replicas:3"});
    use_pool(scheme, 4);
    {
      std::atomic<int64_t> steps_left = static_cast<int64_t>(dice.between(10, 90));
      Volume dying(catalog, description.name,
                   faulty_opener([&](std::string_view, const std::string&) {
                     if (--steps_left < 0) throw Error(Code::kIo, "it has been killed");
                   }));
      refusal_of([&] {
        Mender mender(dying, Patience::kUsual);
        repair_pools(dying, mender, 0);
      });
    }
    const std::string lost = fmt::format("d{}", dice.between(1, 3));
    unplug(lost);
    ASSERT_TRUE(are_whole(*open_another())) << "seed " << seed;
    plug(lost);
    if (dice.one_in(2)) continue;
    repair();
    collect_garbage(*open_another(), kAtOnce);
    ASSERT_EQ(health(), "healthy 3") << "seed " << seed;
    ASSERT_EQ(count_shards(), 3 * members().layout()->pools[0].scheme.shards()) << "seed " << seed;
  }
}

TEST_F(PoolsTest, MoversReadersAndCollectorsRace) {
  use_pool("replicas:2", 4);
  add_files(4, 1'100'000);
  std::atomic<bool> is_over = false;
  const auto repeat = [&](const std::function<void(Volume&)>& work) {
    return std::jthread([&, work] {
      const auto own = open_another(quick());
      while (!is_over) EXPECT_NO_THROW(work(*own));
    });
  };
  const std::array threads = {repeat([&](Volume& own) { EXPECT_TRUE(are_whole(own)); }),
                              repeat([&](Volume&) { repair(); }),
                              repeat([&](Volume& own) { collect_garbage(own, kAtOnce); })};
  for (uint64_t round = 0; round < seeds(8); ++round) {
    use_pool(round % 2 == 0 ? "erasure:3+1" : "replicas:2", 4);
    EXPECT_EQ(repair().tended.problems, std::vector<std::string>());
  }
  is_over = true;
}

}  // namespace
}  // namespace headrace::volume
