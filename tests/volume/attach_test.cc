#include "volume/attach.h"

#include "store/directory_store.h"
#include "store/forwarding_store.h"
#include "volume/upkeep_fixture.h"

namespace headrace::volume {
namespace {

// Lists keys as a bucket may have them. None can be read.
class ListedStore final : public ForwardingStore {
 public:
  ListedStore() : ForwardingStore(make_directory_store()) {}

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    return ObjectInfo{.key = key, .is_folder = true};
  }
  void walk(const std::string& folder, const Visit& visit) const override {
    for (const std::string& key : keys)
      visit({.key = fmt::format("{}/{}", folder, key), .size = 1, .version = "1"});
    at_end();
  }

  std::vector<std::string> keys;
  std::function<void()> at_end = [] {};
};

class VolumeAttach : public UpkeepTest {
 protected:
  Attached run(std::vector<std::string> keys) {
    store->keys = std::move(keys);
    left_out.clear();
    return attach(volume, "in", {store, "s3://b"},
                  [&](const std::string& key, auto&) { left_out.insert(key.substr(7)); });
  }

  Words files() {
    Words paths;
    walk_directories(volume.tables(), {find_spot(volume, "in").inode}, [&](const Spot& spot) {
      for (const auto& [name, inode] : list(volume, spot.inode.id, "", 10000)) {
        if (inode.is_file()) paths.insert(joined_path(spot.path, name));
      }
      return true;
    });
    return paths;
  }

  std::shared_ptr<ListedStore> store = std::make_shared<ListedStore>();
  Words left_out;
};

TEST_F(VolumeAttach, ReportsKeysThatATreeCannotHold) {
  const Words odd = {
      "/a", "a//b", "./a", "a/../b", "a/.", std::string(256, 'x'), std::string("a\0b", 3), "both"};
  std::vector<std::string> keys(odd.begin(), odd.end());
  keys.insert(keys.end(), {"both.txt", "both/file", std::string(255, 'x')});
  for (const uint64_t added : {3, 0}) {
    const Attached done = run(keys);
    EXPECT_EQ(std::tie(done.added, done.unchanged), std::tuple(added, 3 - added));
    EXPECT_EQ(left_out, odd);
    EXPECT_EQ(files(), (Words{"both.txt", "both/file", std::string(255, 'x')}));
  }
}

TEST_F(VolumeAttach, FollowsAFileThatBecomesAFolderAndBack) {
  for (const char* key : {"a", "a/b/c", "a"}) {
    run({key});
    EXPECT_EQ(files(), Words{key});
    EXPECT_EQ(left_out, Words());
  }
}

TEST_F(VolumeAttach, RemovesNothingIfTheListingFails) {
  std::vector<std::string> keys;
  for (int number = 1000; number < 3500; ++number)
    keys.push_back(fmt::format("{}/{}", number / 1100, number));
  EXPECT_EQ(run(keys).added, 2500);
  store->at_end = [] { throw Error(Code::kIo, "the listing failed"); };
  EXPECT_TRUE(fails([&] { run({"0/1000"}); }, Code::kIo, "the listing failed"));
  EXPECT_EQ(files().size(), 2500);
  store->at_end = [] {};
  EXPECT_EQ(run({"0/1000"}).removed, 2499);
  EXPECT_EQ(list(volume, find_spot(volume, "in").inode.id, "", 10).size(), 1);
}

TEST_F(VolumeAttach, YieldsToALaterRun) {
  run({"a", "b"});
  store->at_end = [&] {
    const auto later = std::make_shared<ListedStore>();
    later->keys = {"a", "b"};
    attach(volume, "in", {later, "s3://b"}, {});
  };
  EXPECT_EQ(refusal_of([&] { run({"a"}); }), EBUSY);
  EXPECT_EQ(files(), (Words{"a", "b"}));
}

TEST_F(VolumeAttach, LeavesNoRowsOnceItsDirectoryIsPurged) {
  std::vector<std::string> keys(600);
  for (int number = 0; std::string & key : keys) key = std::to_string(++number);
  run(keys);
  const Id directory = find_spot(volume, "in").inode.id;
  for (const std::string& key : keys) unlink(volume, {directory, key});
  remove_directory(volume, {kRoot, "in"});
  EXPECT_EQ(collect_garbage(volume, kAtOnce).freed_bytes, 0);
  EXPECT_EQ(count_rows("attached") + count_rows("attachments") + count_rows("objects"), 0);
}

}  // namespace
}  // namespace headrace::volume
