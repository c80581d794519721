#include "support/faulty_store.h"
#include "volume/pools/holds.h"
#include "volume/pools/write_cache.h"
#include "volume/pools_fixture.h"

namespace headrace::volume {
namespace {

class LifecycleTest : public PoolsTest {
 protected:
  void use_tiers(std::string_view hot, std::string_view rules) const {
    use_pool("replicas:1", 1,
             fmt::format("{}\n[[pools]]\nname = 'cold'\nscheme = 'erasure:2+1'\nmembers = ['$a', "
                         "'$b', '$c']\n{}",
                         hot, rules));
  }

  void age(const std::string& name, int days) {
    run_sql("UPDATE @inodes SET version = version - $2 WHERE id = $1",
            {find_spot(volume, name).inode.id,
             std::chrono::nanoseconds(std::chrono::days(days)).count()});
  }

  // Each as "PATH WHY POOL".
  Words run(bool is_dry_run = false) {
    volume.pool()->tend(true);
    Words moves;
    const Tended done =
        run_lifecycle(volume, Mender(volume, Patience::kWatching),
                      {.is_dry_run = is_dry_run, .report = [&](const Shift& shift) {
                         moves.insert(fmt::format("{} {} {}", shift.path, shift.why, shift.to));
                       }});
    EXPECT_EQ(done.problems, std::vector<std::string>());
    return moves;
  }

  void pass_days_unread(int days) const {
    volume.tables().transact({}, [&](const Scope& scope) {
      scope.transaction().execute("UPDATE volume_heat SET read_ms = read_ms - $2 WHERE volume = $1",
                                  {scope.tables().volume(), days * 86'400'000});
    });
  }

  void hold_for(const std::string& path, int64_t ms) const {
    volume.tables().transact(
        {}, [&](Scope& scope) { hold(scope, "", {path}, scope.transaction().now_ms() + ms); });
  }
};

TEST_F(LifecycleTest, AllConditionsOfARuleMustHoldForAllUsers) {
  use_tiers("", "[[rules]]\npath = 'f[0-3]'\nolder_than = '7d'\nunread_for = '2d'\nto = 'cold'");
  add_files(5);
  for (const char* name : {"f0", "f1", "f2", "f4"}) age(name, 8);
  age("f3", 6);
  EXPECT_EQ(run(), Words()) << "nothing is known of earlier reads";
  pass_days_unread(3);
  read_path("f1");
  clone_of(find_spot(volume, "f2").inode.id, {kRoot, "fresh"});
  EXPECT_EQ(run(true), Words{"f0 rule cold"});
  EXPECT_EQ(health(), "healthy 5, healthy 0");
  EXPECT_EQ(run(), Words{"f0 rule cold"});
  EXPECT_EQ(health(), "healthy 4, healthy 1");
  EXPECT_EQ(count_shards(), 7);
  EXPECT_EQ(run(), Words());
  EXPECT_TRUE(are_whole(volume));
}

TEST_F(LifecycleTest, HeatBringsAnObjectBackAndKeepsItUntilItCools) {
  use_tiers("", "[[rules]]\npath = '*'\nto = 'cold'");
  add_files(2);
  EXPECT_EQ(run().size(), 2);
  EXPECT_TRUE(are_whole(volume));
  EXPECT_EQ(problems_of(volume), Words());
  EXPECT_EQ(run(), Words());
  read_path("f1");
  EXPECT_EQ(run(), Words{"f1 warm hot"});
  EXPECT_EQ(run(), Words());
  pass_days_unread(2);
  read_path("f1");
  EXPECT_EQ(run(), Words{"f1 rule cold"});
}

TEST_F(LifecycleTest, AFullPoolLetsGoOfTheLongestUnusedUntilItHasRoom) {
  use_tiers("capacity = 1_000_000", "[[rules]]\nfuller_than = 0.7\nto = 'cold'");
  add_files(5);
  for (int days = 1; const char* name : {"f0", "f3", "f1", "f4", "f2"}) age(name, days++);
  read_path("f2");
  hold_for("f4", 60'000);
  EXPECT_EQ(run(true), (Words{"f1 full cold", "f3 full cold"}));
  EXPECT_EQ(run(), (Words{"f1 full cold", "f3 full cold"}));
  EXPECT_EQ(run(), Words());
}

TEST_F(LifecycleTest, AHoldRecallsATreeAndKeepsItWhileItLasts) {
  use_tiers("", "[[rules]]\npath = '*'\nto = 'cold'");
  make_file(volume, {make_directory(volume, {make_directory(volume, {kRoot, "a"}), "b"}), "f"},
            random_bytes(100'000, 1));
  add_files(1);
  EXPECT_EQ(run().size(), 2);
  hold_for("a", 60'000);
  hold_for("absent/../..", 60'000);
  EXPECT_EQ(run(), Words{"a/b/f held hot"});
  EXPECT_EQ(run(), Words());
  hold_for("a", 0);
  EXPECT_EQ(run(), Words{"a/b/f rule cold"});
}

TEST_F(LifecycleTest, AHoldKeepsWhatComesBelowItDuringATurn) {
  use_tiers("", "[[rules]]\npath = '*'\nto = 'cold'");
  const Id held = make_directory(volume, {kRoot, "held"});
  add_files(2);
  hold_for("held", 60'000);
  const auto bring_the_other = [&](const Shift& shift) {
    if (!shift.path.starts_with("held"))
      rename(volume, {kRoot, shift.path == "f0" ? "f1" : "f0"}, {held, "late"});
  };
  run_lifecycle(volume, Mender(volume, Patience::kWatching), {.report = bring_the_other});
  EXPECT_EQ(health(), "healthy 1, healthy 1");
}

TEST_F(LifecycleTest, ATurnEndsWhenItsRulesChange) {
  use_tiers("", "[[rules]]\npath = '*'\nto = 'cold'");
  add_files(3);
  const Tended done =
      run_lifecycle(volume, Mender(volume, Patience::kWatching),
                    {.report = [&](const Shift&) { change(configured("rules = []")); }});
  EXPECT_TRUE(done.is_cut_short);
  EXPECT_EQ(health(), "healthy 2, healthy 1");
}

TEST_F(LifecycleTest, ARecallNeedsNoMoreMembersThanAWrite) {
  use_pool("replicas:3", 3,
           "[[pools]]\nname = 'cold'\nmembers = ['$a']\n[[rules]]\npath = '*'\nto = 'cold'");
  add_files(1);
  run();
  unplug("d1");
  hold_for("f0", 60'000);
  EXPECT_EQ(run(), Words{"f0 held hot"});
  EXPECT_EQ(health(), "degraded 1, healthy 0");
}

TEST_F(LifecycleTest, APoolThatTakesNothingHoldsUpNoOthersRepair) {
  Tended tended;
  int tries = 0;
  for (int count = 0; count < 300; ++count) {
    tended.attempt("cold", 1, [&]() -> Mended { throw Error(Code::kIo, "{}", ++tries); });
  }
  tended.attempt("hot", 1, [] { return Mended::kDone; });
  EXPECT_EQ(tries, 100);
  EXPECT_EQ(tended.objects, 1);
}

TEST_F(LifecycleTest, BytesThatAPoolHasHadNeverGoToAWriteCache) {
  add_files(3);
  const auto cache =
      std::make_shared<CacheFolder>(members(), WriteCacheOptions{place("cache"), kGiB});
  volume.pool()->cache_writes(cache);
  EXPECT_GT(repack(volume, {}).bytes, 0);
  EXPECT_TRUE(health_of(members()).cached_bytes.empty());
  add_files(1);
  EXPECT_FALSE(health_of(members()).cached_bytes.empty());
}

TEST_F(LifecycleTest, ARowFromBeforeADrainIsReportedAndMended) {
  const WriteCacheOptions options{place("cache"), kGiB};
  {
    const auto writer = open_another();
    WriteCache cache(*writer, options);
    make_file(*writer, {kRoot, "f"}, files["f"] = random_bytes(200'000, 1));
    EXPECT_EQ(cache.finish().objects, 1);
  }
  run_sql("UPDATE @objects SET version = $1", {db::Bytes{"@elsewhere:/cache"}});
  EXPECT_EQ(problems_of(volume), Words{"cached f"});
  EXPECT_EQ(problems_of(volume, {.repairs = true}), Words{"shard ? repaired"});
  EXPECT_TRUE(are_whole(*open_another()));
}

TEST_F(LifecycleTest, AWriteCacheServesWhileThePoolRefusesAndDrainsLater) {
  use_pool("replicas:2", 2);
  const WriteCacheOptions options{place("cache"), 500'000};
  {
    Volume cut_off(catalog, description.name,
                   faulty_opener([&](std::string_view step, const std::string& key) {
                     if (step == "commit" && !key.starts_with(options.dir))
                       throw Error(Code::kIo, "it is full");
                   }));
    WriteCache cache(cut_off, options);
    for (const char* name : {"x", "y"})
      make_file(cut_off, {kRoot, name}, files[name] = random_bytes(200'000, *name));
    EXPECT_TRUE(
        fails([&] { make_file(cut_off, {kRoot, "z"}, files["x"]); }, Code::kIo, "it is full"));
    EXPECT_TRUE(fails([&] { cache.finish(); }, Code::kIo, "still has 2 objects"));
  }
  EXPECT_EQ(health_of(members()).cached_bytes.begin()->second, 400'000);
  EXPECT_TRUE(are_whole(volume));
  EXPECT_EQ(problems_of(volume), Words());
  WriteCache cache(volume, options);
  EXPECT_TRUE(fails([&] { WriteCache(volume, options).finish(); }, Code::kExists));
  EXPECT_EQ(cache.finish().objects, 2);
  EXPECT_EQ(health(), "healthy 2");
  scan_member(0, opener(options.dir) / (description.identity + ".cache"),
              [](const auto&) { ADD_FAILURE(); });
  EXPECT_TRUE(are_whole(volume));
}

}  // namespace
}  // namespace headrace::volume
