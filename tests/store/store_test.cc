#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "open/opener.h"
#include "store/directory_store.h"
#include "store/glob.h"
#include "support/files.h"

namespace headrace {
namespace {

// What every store promises. A new store adds its name to the list at the end.
class StoreConformance : public testing::TestWithParam<std::string> {
 protected:
  Scratch folder;
};

TEST_P(StoreConformance, AnObjectAppearsWholeAtCommit) {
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

TEST_P(StoreConformance, ADroppedWriterLeavesNothing) {
  (folder / "object").create()->append("half");
  EXPECT_TRUE(contents_of(folder.place()).empty());
}

TEST_P(StoreConformance, OneOfRacingWritersWins) {
  std::atomic<int> winner = -1;
  std::atomic<int> losers = 0;
  {
    std::vector<std::jthread> threads(8);
    for (int i = 0; i < 8; ++i) {
      threads[i] = std::jthread([&, i] {
        if (fails([&] { (folder / "x").write(std::to_string(i), IfExists::kFail); },
                  Code::kExists)) {
          ++losers;
        } else {
          winner = i;
        }
      });
    }
  }
  EXPECT_EQ(losers, 7);
  EXPECT_EQ((folder / "x").read(10), std::to_string(winner));
}

TEST_P(StoreConformance, PatternsFindFilesInOrder) {
  for (const char* name :
       {"b.txt", "a.txt", "a/c.txt", "a/d/e.md", ".hidden", "a/.git/x", "[1].md"}) {
    (folder / name).write("x");
  }
  const auto find = [&](const char* pattern) {
    std::string names;
    for (const ObjectInfo& file : find_files(folder / pattern))
      names += file.key.substr(folder.place().key.size()) + " ";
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

INSTANTIATE_TEST_SUITE_P(Stores, StoreConformance, testing::Values("directory"));

TEST(DirectoryStore, ManyReadersShareFewDescriptorsAndKeepTheirVersion) {
  const Scratch folder;
  const auto store = make_directory_store(4);
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = descriptors();
  std::vector<std::shared_ptr<Reader>> readers;
  for (int i = 0; i < 50; ++i) {
    (folder / std::to_string(i)).write(std::to_string(i % 10));
    readers.push_back(store->open((folder / std::to_string(i)).key));
  }
  for (int i = 0; i < 50; ++i) EXPECT_EQ(read_range(*readers[i], {0, 1}), std::to_string(i % 10));
  EXPECT_LE(descriptors(), before + 4);
  (folder / "0").write("new");
  EXPECT_TRUE(fails([&] { read_range(*readers[0], {0, 1}); }, Code::kChanged, "changed"));
}

TEST(DirectoryStore, SaysThatAFileWasTruncated) {
  const Scratch folder;
  (folder / "x").write("0123456789");
  const auto reader = (folder / "x").open();
  std::filesystem::resize_file((folder / "x").key, 4);
  EXPECT_TRUE(fails([&] { read_range(*reader, {2, 8}); }, Code::kChanged, "from 10 to 4 bytes"));
}

TEST(DirectoryStore, AFolderHasOneClaimAtATime) {
  const Scratch folder;
  const Place place = folder / "out";
  auto claim = place.store->claim(place.key);
  EXPECT_TRUE(fails([&] { place.store->claim(place.key); }, Code::kExists, "another process"));
  claim.reset();
  EXPECT_NE(place.store->claim(place.key), nullptr);
}

TEST(Opener, ResolvesPathsAsTheKernelDoes) {
  const Scratch folder;
  (folder / "real/deep/x").write("x");
  std::filesystem::create_directory_symlink((folder / "real/deep").key, (folder / "link").key);
  EXPECT_EQ(make_opener()((folder / "link/.././deep//").key).key, (folder / "real/deep").key);
  EXPECT_TRUE(fails([] { make_opener()("ftp://host/x"); }, Code::kUnsupported));
}

}  // namespace
}  // namespace headrace
