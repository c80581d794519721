#include "volume/trash.h"

#include "volume/attributes.h"
#include "volume/quota_changes.h"
#include "volume/upkeep_fixture.h"

namespace headrace::volume {
namespace {

class VolumeTrash : public UpkeepTest {
 protected:
  std::multiset<std::string> listed(std::string_view path) {
    std::multiset<std::string> paths;
    list_trash(volume, path, [&](const Spot& spot) { paths.insert(spot.path); });
    return paths;
  }

  void remove_tree() {
    unlink(volume, {inner, "file"});
    remove_directory(volume, {outer, "b"});
    remove_directory(volume, {kRoot, "a"});
  }

  Id outer = make(volume, {kRoot, "a"}, {.mode = S_IFDIR | 0710, .uid = 5}).id;
  Id inner = make_directory(volume, {outer, "b"});
  Id file = make_file(volume, {inner, "file"}, "first");
};

TEST_F(VolumeTrash, ListsByWholeNames) {
  make_file(volume, {kRoot, "ab"});
  unlink(volume, {kRoot, "ab"});
  remove_tree();
  EXPECT_EQ(listed("").size(), 4);
  EXPECT_EQ(listed("/a/"), (std::multiset<std::string>{"a", "a/b", "a/b/file"}));
}

TEST_F(VolumeTrash, RestoresTheLatestAndNeverOverwrites) {
  set_attribute(volume, make_file(volume, {inner, "new"}, "second"), "user.a", "b");
  rename(volume, {inner, "new"}, {inner, "file"});
  EXPECT_TRUE(fails([&] { restore(volume, "a/b/file", {}); }, Code::kExists, "a/b/file: exists"));
  unlink(volume, {inner, "file"});
  restore(volume, "a/b/file", {});
  EXPECT_EQ(read_path("a/b/file"), "second");
  EXPECT_EQ(get_attribute(volume, find_spot(volume, "a/b/file").inode.id, "user.a"), "b");
  restore(volume, "a/b/file", "c/d/older");
  EXPECT_EQ(read_path("c/d/older"), "first");
  EXPECT_TRUE(
      fails([&] { restore(volume, "a/b/file", "e"); }, Code::kNotFound, "not in the trash"));
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumeTrash, RestoresTheDirectoriesAboveAFileAsTheyWere) {
  remove_tree();
  EXPECT_EQ(restore(volume, "a/b/file", {}).inodes, 3);
  EXPECT_EQ(find_spot(volume, "a").inode.mode, S_IFDIR | 0710);
  EXPECT_EQ(read_path("a/b/file"), "first");
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumeTrash, RestoresIntoADirectoryThatWasMadeAgain) {
  remove_tree();
  const Id again = make_directory(volume, {kRoot, "a"});
  restore(volume, "a/b", {});
  EXPECT_EQ(stat(volume, inner).parent, again);
  EXPECT_EQ(read_path("a/b/file"), "first");
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumeTrash, RestoresATreeIntoAQuotaAndGoesOnWhereThatStopsIt) {
  for (int number = 0; number < 300; ++number) {
    make_file(volume, {inner, std::to_string(number)}, "x");
    unlink(volume, {inner, std::to_string(number)});
  }
  remove_tree();
  make_directory(volume, {kRoot, "q"});
  set_quota(volume, find_spot(volume, "q"), {.inodes = 100});
  EXPECT_EQ(refusal_of([&] { restore(volume, "a", "q/a"); }), EDQUOT);
  EXPECT_EQ(problems_of(volume), Words());
  set_quota(volume, find_spot(volume, "q"), {.inodes = 0});
  make_file(volume, {inner, "file"}, "newer");
  EXPECT_EQ(restore_contents(volume, find_spot(volume, "q")).inodes, 203);
  EXPECT_EQ(read_path("q/a/b/file"), "newer");
  EXPECT_EQ(list_quotas(volume, find_spot(volume, "q")).at(0).quota.used, (Usage{305, 304}));
  EXPECT_EQ(problems_of(volume), Words());
}

}  // namespace
}  // namespace headrace::volume
