#include <thread>

#include "support/dice.h"
#include "volume/upkeep_fixture.h"

namespace headrace::volume {
namespace {

class VolumeCheck : public UpkeepTest {
 protected:
  VolumeCheck() {
    link(volume, linked, {kRoot, "second"});
    write_at(volume, large, 3 * kMiB, "tail");
    make(volume, {inner, "link"}, {.mode = S_IFLNK | 0777, .target = "elsewhere"});
    make_file(volume, {kRoot, "removed"}, random_bytes(kMiB, 3));
    unlink(volume, {kRoot, "removed"});
    EXPECT_EQ(problems_of(volume), Words());
  }

  void expect_repaired(const Words& problems) {
    EXPECT_EQ(problems_of(volume), problems);
    for (const std::string& one : problems_of(volume, {.repairs = true}))
      EXPECT_TRUE(one.ends_with(" repaired")) << one;
    EXPECT_EQ(problems_of(volume), Words());
  }

  void expect_lasting(const Words& problems) {
    EXPECT_EQ(problems_of(volume, {.reads_data = true, .repairs = true}), problems);
  }

  Id outer = make_directory(volume, {kRoot, "a"});
  Id inner = make_directory(volume, {outer, "b"});
  Id tiny = make_file(volume, {inner, "tiny"}, "bytes");
  Id linked = make_file(volume, {outer, "linked"}, "more");
  Id large = make_file(volume, {outer, "large"}, random_bytes(2 * kMiB, 1));
};

TEST_F(VolumeCheck, FindsAnEntryWithNoInode) {
  run_sql("DELETE FROM @inodes WHERE id = $1", {tiny});
  EXPECT_EQ(problems_of(volume), (Words{"entry a/b/tiny", "extent ?", "usage "}));
  EXPECT_EQ(problems_of(volume, {.path = "a"}), Words{"entry a/b/tiny"});
}

TEST_F(VolumeCheck, FindsAnInodeWithNoEntry) {
  run_sql("DELETE FROM @entries WHERE inode = $1", {tiny});
  expect_lasting({"name a/b/tiny"});
}

TEST_F(VolumeCheck, FindsAFileThatHasLostAllOfSeveralNames) {
  unlink(volume, {outer, "linked"});
  run_sql("DELETE FROM @entries WHERE inode = $1", {linked});
  expect_lasting({"links ?"});
}

TEST_F(VolumeCheck, FindsEntriesOfTheWrongTypeAndOfTheRemoved) {
  run_sql("UPDATE @entries SET type = $2 WHERE inode = $1", {tiny, S_IFLNK});
  run_sql("UPDATE @entries SET inode = 1 WHERE inode = $1", {large});
  expect_lasting({"entry a/b/tiny", "entry a/large", "name a/large"});
  run_sql("UPDATE @inodes SET removed_ms = 1 WHERE id = $1", {linked});
  const Words found = problems_of(volume);
  EXPECT_TRUE(found.contains("entry second") && found.contains("links a/linked"));
}

TEST_F(VolumeCheck, FindsALoopThatNoPathLeadsTo) {
  run_sql("DELETE FROM @entries WHERE inode = $1", {outer});
  run_sql("UPDATE @inodes SET parent = $2 WHERE id = $1", {outer, inner});
  volume.tables().transact({}, [&](Scope& scope) {
    scope.at(inner).post("INSERT INTO @entries VALUES ($1, $2, $3, $4)",
                         {inner, db::Bytes{"a"}, outer, S_IFDIR});
  });
  EXPECT_TRUE(problems_of(volume).contains("loop ?"));
}

TEST_F(VolumeCheck, RepairsLinks) {
  run_sql("UPDATE @inodes SET links = 1 WHERE id = $1", {linked});
  run_sql("UPDATE @inodes SET links = 3 WHERE id = $1", {tiny});
  run_sql("UPDATE @touches SET links = links + 2 WHERE directory = $1", {outer});
  expect_repaired({"links a", "links a/b/tiny", "links a/linked"});
  EXPECT_EQ(stat(volume, outer).links, 3);
}

TEST_F(VolumeCheck, FindsExtentsThatOverlapOrLieBeyondTheSize) {
  run_sql("UPDATE @extents SET at = 5 WHERE inode = $1 AND object = 0", {large});
  run_sql("UPDATE @inodes SET size = 2 WHERE id = $1", {tiny});
  expect_lasting({"extent a/large", "extent a/b/tiny"});
}

TEST_F(VolumeCheck, FindsDamagedBytesInARowAndAnObjectWithNoRow) {
  run_sql("UPDATE @extents SET bytes = $2 WHERE inode = $1", {tiny, db::Bytes{"Bytes"}});
  run_sql("DELETE FROM @objects WHERE id = $1", {object_in(large).id});
  expect_lasting({"extent a/large", "extent a/b/tiny"});
  EXPECT_EQ(problems_of(volume, {.path = "a/b/tiny"}), Words{"extent a/b/tiny"});
}

TEST_F(VolumeCheck, DoesNotRepairALostExtentIntoAHole) {
  run_sql("DELETE FROM @extents WHERE inode = $1", {tiny});
  expect_lasting({"extent a/b/tiny"});
  EXPECT_TRUE(fails([&] { read_all(volume, tiny); }, Code::kCorrupt));
}

TEST_F(VolumeCheck, RepairsTheCountsOfExtentsObjectsAndQuotas) {
  run_sql("UPDATE @inodes SET extents = 7, stored = 1 WHERE id = $1", {tiny});
  run_sql("UPDATE @objects SET live = 0, dropped_ms = 1 WHERE id = $1", {object_in(large).id});
  run_sql("UPDATE @usage SET inodes = inodes + 1");
  expect_repaired({"count a/b/tiny", "count a/large", "usage "});
  EXPECT_EQ(read_all(volume, tiny), "bytes");
}

TEST_F(VolumeCheck, RepairsQuotaTagsAndRows) {
  run_sql("UPDATE @inodes SET quota = $2 WHERE id = $1", {tiny, inner});
  volume.tables().transact({}, [&](Scope& scope) {
    scope.at(outer).post("INSERT INTO @quotas VALUES ($1, 1, 0, 0)", {outer});
  });
  expect_repaired({"quota a/b/tiny", "quota a", "usage ", "usage a/b"});
}

TEST_F(VolumeCheck, FindsObjectsThatAreMissingOrCutShort) {
  clone_of(large, {kRoot, "copy"});
  const Place place = volume.pool()->place_of(object_in(large));
  place.write("short");
  EXPECT_EQ(problems_of(volume, {}), (Words{"damaged a/large", "damaged copy"}));
  place.remove();
  EXPECT_EQ(problems_of(volume, {}), (Words{"missing a/large", "missing copy"}));
  EXPECT_EQ(problems_of(volume, {.path = "a"}), Words{"missing a/large"});
  EXPECT_EQ(problems_of(volume, {.path = "a/b"}), Words());
}

TEST_F(VolumeCheck, NamesOnlyTheFilesOnADamagedPiece) {
  const Id first = make_file(volume, {inner, "first"}, random_bytes(60000, 1));
  const Id second = make_file(volume, {inner, "second"}, random_bytes(60000, 2));
  pack_rows(volume, {first, second});
  flip_bit(volume.pool()->place_of(object_in(first)), 110000);
  EXPECT_EQ(problems_of(volume, {}), Words());
  expect_lasting({"damaged a/b/second"});
}

TEST_F(VolumeCheck, ReachesTheLastOfManyPages) {
  Id last = 0;
  for (int number = 1000; number < 2200; ++number)
    last = make_file(volume, {inner, std::to_string(number)}, "x");
  run_sql("UPDATE @extents SET start = 0 WHERE inode = $1", {last});
  run_sql("UPDATE @entries SET type = 0 WHERE inode = $1", {last});
  for (const char* path : {"", "a"})
    EXPECT_EQ(problems_of(volume, {.path = path}), (Words{"entry a/b/2199", "extent a/b/2199"}));
}

void change_at_random(Volume& volume, Dice& dice, const std::vector<Id>& directories) {
  const auto any_name = [&] {
    return Name{directories[dice.between(0, directories.size() - 1)],
                std::to_string(dice.between(0, 5))};
  };
  const Name name = any_name();
  const std::optional<Inode> there = lookup(volume, name);
  if (!there && dice.one_in(4)) {
    make_directory(volume, name);
  } else if (!there) {
    make_file(volume, name, random_bytes(dice.pick({10, 9000, 100000}), 1));
  } else if (dice.one_in(3)) {
    rename(volume, name, any_name());
  } else if (there->is_directory()) {
    remove_directory(volume, name);
  } else if (dice.one_in(3)) {
    link(volume, there->id, any_name());
  } else if (dice.one_in(2)) {
    write_at(volume, there->id, dice.between(0, 50000), random_bytes(80000, 2));
  } else {
    unlink(volume, name);
  }
}

TEST_F(VolumeCheck, RaisesNoAlarmBesideWritersAndGarbageCollection) {
  std::atomic<int> changes = 0;
  std::atomic<int> collections = 0;
  std::vector<std::jthread> others;
  for (const uint64_t seed : {1, 2}) {
    others.emplace_back([&, seed](const std::stop_token& stop) {
      const auto writer = open_another(quick());
      for (Dice dice(seed); !stop.stop_requested(); ++changes)
        refusal_of([&] { change_at_random(*writer, dice, {kRoot, outer, inner}); });
    });
  }
  volume.enrolment().leave();
  others.emplace_back([&](const std::stop_token& stop) {
    const auto collector = open_another(quick());
    for (; !stop.stop_requested(); ++collections) {
      EXPECT_EQ(
          collect_garbage(*collector, {.grace = {}, .compacts = true, .settling = {}}).problems,
          std::vector<std::string>());
    }
  });
  for (int round = 0; round < 20 || changes < 1000 || collections < 4; ++round)
    ASSERT_EQ(problems_of(volume, {.path = round % 3 == 0 ? "a" : "", .reads_data = true}),
              Words());
}

}  // namespace
}  // namespace headrace::volume
