// What every store promises. The suite runs on a directory, or below the place that
// HEADRACE_TEST_PLACE names; the Python tests start the servers and run it on each.
#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <set>

#include "base/buffer_pool.h"
#include "base/settings.h"
#include "base/workers.h"
#include "cluster/cluster_store.h"
#include "open/opener.h"
#include "store/glob.h"
#include "support/dice.h"
#include "support/files.h"

namespace headrace {
namespace {

class StoreConformance : public testing::Test {
 protected:
  // Relative to the folder, with a space after each, and a '/' after a folder's.
  std::string names_of(const std::vector<ObjectInfo>& entries) const {
    std::string names;
    for (const ObjectInfo& entry : entries) {
      names += entry.key.substr(folder.key.size() + 1) + (entry.is_folder ? "/ " : " ");
    }
    return names;
  }

  std::vector<ObjectInfo> objects() const {
    std::vector<ObjectInfo> found;
    folder.store->walk(folder.key, [&found](const ObjectInfo& entry) {
      if (!entry.is_folder) found.push_back(entry);
    });
    return found;
  }

  static ObjectInfo info_of(const Place& place) { return place.stat().value_or(ObjectInfo()); }

  Scratch scratch;
  Place folder = with_cluster(make_opener(), cluster::ClusterSettings())(
                     environment("HEADRACE_TEST_PLACE").value_or(scratch.place().key)) /
                 std::to_string(std::random_device()());
};

TEST_F(StoreConformance, AnObjectAppearsWholeAtCommit) {
  const Place place = folder / "a/b/object";
  const auto writer = place.create();
  writer->append("hello ");
  writer->append("world");
  EXPECT_FALSE(place.stat());
  EXPECT_TRUE(place.store->list(place.parent().key).empty());
  EXPECT_TRUE(fails([&] { place.open(); }, Code::kNotFound, place.key));
  writer->commit();
  EXPECT_EQ(read_range(*place.open(), {3, 8}), "lo wo");
  place.remove();
  place.remove();
  EXPECT_FALSE(place.stat());
}

TEST_F(StoreConformance, AnObjectMayBeEmpty) {
  (folder / "empty").write("");
  EXPECT_EQ((folder / "empty").read(0), "");
  EXPECT_EQ(names_of(objects()), "empty ");
}

TEST_F(StoreConformance, PartsWrittenTogetherMakeOneObject) {
  for (const Parts parts :
       {Parts{100, 4 * kKiB}, {kMiB + 5, 64 * kKiB}, {(11 * kMiB) + 1, 5 * kMiB}}) {
    const Place place = folder / std::to_string(parts.object_bytes);
    const std::string bytes = random_bytes(parts.object_bytes, 1);
    const Buffer aligned = BufferPool(0).acquire(bytes.size());
    bytes.copy(aligned.get(), bytes.size());
    const auto writer = place.store->create_in_parts(place.key, parts);
    parallel_for(parts.count(), 4, [&](size_t part) {
      const std::string_view all(part == 1 ? bytes.data() : aligned.get(), bytes.size());
      writer->write(part, all.substr(part * parts.part_bytes, parts.part_bytes));
    });
    EXPECT_FALSE(place.stat());
    writer->commit();
    EXPECT_TRUE(place.read(kNever) == bytes);
  }
}

TEST_F(StoreConformance, ADroppedWriterLeavesNothing) {
  (folder / "small").create()->append("half");
  (folder / "large").create()->append(std::string(20 * kMiB, 'x'));
  EXPECT_EQ(names_of(objects()), "");
}

TEST_F(StoreConformance, ALargeObjectReadsBackInAnyRanges) {
  Dice dice(1);
  const std::string bytes = random_bytes((41 * kMiB) + 13, 1);
  const auto writer = (folder / "large").create();
  for (size_t at = 0, size = 0; at < bytes.size(); at += size) {
    size = dice.between(0, 5 * kMiB);
    writer->append(std::string_view(bytes).substr(at, size));
  }
  writer->commit();
  EXPECT_TRUE((folder / "large").read(kGiB) == bytes);
  const auto reader = (folder / "large").open();
  parallel_for(24, 8, [&](size_t seed) {
    Dice own(seed);
    const uint64_t begin = own.between(0, bytes.size());
    const uint64_t size = std::min(own.between(0, 1U << seed), bytes.size() - begin);
    EXPECT_TRUE(read_range(*reader, {begin, begin + size}) == bytes.substr(begin, size)) << seed;
  });
}

TEST_F(StoreConformance, OneOfRacingWritersWins) {
  std::atomic<size_t> winner = 0;
  std::atomic<int> losers = 0;
  parallel_for(8, 8, [&](size_t i) {
    if (fails([&] { (folder / "x").write(std::to_string(i), IfExists::kFail); }, Code::kExists)) {
      ++losers;
    } else {
      winner = i;
    }
  });
  EXPECT_EQ(losers, 7);
  EXPECT_EQ((folder / "x").read(10), std::to_string(winner));
}

TEST_F(StoreConformance, ATakenKeyRefusesEqualAndLargeObjectsToo) {
  const Place place = folder / "x";
  place.write("first", IfExists::kFail);
  EXPECT_TRUE(fails([&] { place.write("first", IfExists::kFail); }, Code::kExists));
  EXPECT_TRUE(
      fails([&] { place.write(std::string(20 * kMiB, 'x'), IfExists::kFail); }, Code::kExists));
  EXPECT_EQ(place.read(10), "first");
}

TEST_F(StoreConformance, AReaderGivesItsVersionOrSaysThatItIsGone) {
  const Place place = folder / "x";
  place.write("old old");
  const auto reader = place.open();
  const ObjectInfo before = info_of(place);
  place.write("new new");
  EXPECT_NE(info_of(place).version, before.version);
  for (const bool reopen : {false, true}) {
    try {
      EXPECT_EQ(read_range(reopen ? *place.store->open_version(before) : *reader, {4, 7}), "old");
    } catch (const Error& problem) {
      EXPECT_EQ(problem.code(), Code::kChanged) << problem.what();
    }
  }
  EXPECT_EQ(place.read(10), "new new");
}

TEST_F(StoreConformance, ListingsAreSortedAndAgreeWithStat) {
  for (const char* name : {"obj1", "obj/x", "obj+", "obj/y/z"}) (folder / name).write(name);
  const std::vector<ObjectInfo> entries = folder.store->list(folder.key);
  ASSERT_EQ(names_of(entries), "obj/ obj+ obj1 ");
  const ObjectInfo info = info_of(folder / "obj1");
  EXPECT_EQ(entries[2].size, 4);
  EXPECT_EQ(entries[2].version, info.version);
  EXPECT_NEAR(static_cast<double>(info.modified_ms) / 1000, static_cast<double>(std::time(nullptr)),
              600);
  EXPECT_EQ(read_range(*folder.store->open_version(entries[2]), {0, 4}), "obj1");
  EXPECT_TRUE(info_of(folder / "obj").is_folder);
  EXPECT_FALSE((folder / "ob").stat());
  EXPECT_FALSE((folder / "obj1/below").stat());
  EXPECT_TRUE(folder.store->list((folder / "obj1").key).empty());
  EXPECT_EQ(objects().size(), 4);
}

TEST_F(StoreConformance, ListsTheNamesWithSomeStarts) {
  for (const char* name : {"a", "a b+1", "a b+2/inner", "ab", "b-00", "b-01", "b-10", "c"})
    (folder / name).write("x");
  const auto listed = [this](const std::vector<std::string>& starts) {
    return names_of(folder.store->list_starting(folder.key, starts));
  };
  EXPECT_EQ(listed({"b-0", "a b+", "d"}), "a b+1 a b+2/ b-00 b-01 ");
  EXPECT_EQ(listed({""}), names_of(folder.store->list(folder.key)));
  EXPECT_EQ(listed({}), "");
}

TEST_F(StoreConformance, AListingHasEveryPage) {
  constexpr size_t kCount = 1100;
  parallel_for(kCount, 8, [&](size_t i) { (folder / std::to_string(i)).write(""); });
  std::set<std::string> keys;
  for (const ObjectInfo& entry : folder.store->list(folder.key)) keys.insert(entry.key);
  EXPECT_EQ(keys.size(), kCount);
  EXPECT_EQ(objects().size(), kCount);
  folder.store->remove_many(std::vector(std::next(keys.begin()), keys.end()));
  EXPECT_EQ(names_of(objects()), "0 ");
}

TEST_F(StoreConformance, NamesAreText) {
  const std::set<std::string> names = {"a b",   "a+b",  "a%20b",  "a&op=x;y",  "q?x#y",
                                       "<'\">", "é 雪", " edge ", "*[~]\\$(x)"};
  for (const std::string& name : names) (folder / name).write(name);
  std::set<std::string> listed;
  for (const ObjectInfo& entry : folder.store->list(folder.key)) {
    const Place place{folder.store, entry.key};
    listed.emplace(place.name());
    EXPECT_EQ(place.read(100), place.name());
  }
  EXPECT_EQ(listed, names);
  folder.store->remove_many(std::vector{(folder / "<'\">").key, (folder / " edge ").key});
  EXPECT_EQ(objects().size(), names.size() - 2);
}

TEST_F(StoreConformance, AChecksumThatItKnowsIsRight) {
  (folder / "x").write("123456789");
  const StoredChecksums known = folder.store->checksums(info_of(folder / "x"));
  EXPECT_EQ(known.crc32c.value_or(0xe3069283), 0xe3069283);
  EXPECT_TRUE(known.md5.empty() || known.md5 == "25f9e794323b453885f5181f1b624d0b") << known.md5;
}

TEST_F(StoreConformance, PatternsFindFilesInOrder) {
  for (const char* name :
       {"b.txt", "a.txt", "a/c.txt", "a/d/e.md", ".hidden", "a/.git/x", "[1].md"}) {
    (folder / name).write("x");
  }
  const auto find = [&](const char* pattern) {
    std::string names;
    for (const ObjectInfo& file : find_files(folder / pattern))
      names += file.key.substr(folder.key.size()) + " ";
    return names;
  };
  EXPECT_EQ(find("a"), "/a/c.txt /a/d/e.md ");
  EXPECT_EQ(find("*.txt"), "/a.txt /b.txt ");
  EXPECT_EQ(find("**/*.txt"), "/a.txt /b.txt /a/c.txt ");
  EXPECT_EQ(find("?/**"), "/a/c.txt /a/d/e.md ");
  EXPECT_EQ(find("[1].md"), "/[1].md ");
  EXPECT_EQ(find(".h*"), "/.hidden ");
  EXPECT_EQ(find("none/*"), "");
}

}  // namespace
}  // namespace headrace
