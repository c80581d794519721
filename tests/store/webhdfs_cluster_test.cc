// What the conformance suite cannot ask of every store. The Python tests start a cluster, and run
// these below HEADRACE_TEST_PLACE, some through a relay that loses answers.
#include <gtest/gtest.h>

#include <random>

#include "base/settings.h"
#include "base/workers.h"
#include "open/address.h"
#include "store/webhdfs/metadata.h"
#include "store/webhdfs/names.h"
#include "store/webhdfs/webhdfs_store.h"
#include "support/files.h"

namespace headrace::webhdfs {
namespace {

class WebHdfsCluster : public testing::Test {
 protected:
  void SetUp() override {
    const std::string typed = environment("HEADRACE_TEST_PLACE").value_or("");
    if (!typed.starts_with("webhdfs://")) GTEST_SKIP() << "pytest runs this, with a cluster";
    const Address address = parse_address(typed);
    root = address.root;
    folder =
        Place{make_webhdfs_store(root, ""), address.key} / std::to_string(std::random_device()());
    file = folder / "file";
    other = std::make_unique<Cluster>(name_nodes_of(root), "", HttpOptions());
  }

  // As another program would.
  void change(std::string method, std::string op, std::optional<std::string_view> body = {}) {
    other->call({.key = file.key,
                 .method = std::move(method),
                 .path = path_of(root, file.key),
                 .op = std::move(op),
                 .body = body});
  }

  // Hidden ones too.
  size_t count_in(const Place& place) {
    return entries_of(*other, {place.key, path_of(root, place.key)}).size();
  }

  std::string root;
  Place folder;
  Place file;
  std::unique_ptr<Cluster> other;
};

TEST_F(WebHdfsCluster, AWriteInPartsArrivesOnce) {
  const std::string bytes = random_bytes((32 * kMiB) + 70'000, 1);
  file.write(bytes, IfExists::kFail);
  EXPECT_TRUE(file.read(kGiB) == bytes);
  EXPECT_EQ(count_in(folder), 1);
}

TEST_F(WebHdfsCluster, ASmallFileIsCreatedAndReplaced) {
  file.write("first", IfExists::kFail);
  EXPECT_TRUE(fails([&] { file.write("other", IfExists::kFail); }, Code::kExists));
  EXPECT_EQ(file.read(10), "first");
  file.write("again");
  EXPECT_EQ(file.read(10), "again");
  EXPECT_EQ(count_in(folder), 1);
}

TEST_F(WebHdfsCluster, AFolderIsNotWrittenOverOrRemovedWithItsFiles) {
  (file / "inner").write("x");
  EXPECT_TRUE(fails([&] { file.write("x"); }, Code::kIo, "is a folder"));
  EXPECT_TRUE(fails([&] { file.write("x", IfExists::kFail); }, Code::kExists));
  EXPECT_TRUE(fails([&] { file.remove(); }, Code::kIo, "empty"));
  EXPECT_TRUE(fails([&] { file.open(); }, Code::kInvalid, "is a folder"));
  EXPECT_EQ(count_in(folder), 1);
  EXPECT_EQ(count_in(file), 1);
}

TEST_F(WebHdfsCluster, AChangeInPlaceIsNoticed) {
  file.write("old old");
  const auto reader = file.open();
  EXPECT_EQ(read_range(*reader, {0, 3}), "old");
  change("POST", "TRUNCATE&newlength=0");
  EXPECT_TRUE(fails([&] { read_range(*reader, {4, 7}); }, Code::kChanged));
  change("POST", "APPEND", "new new");
  EXPECT_TRUE(fails([&] { read_range(*reader, {4, 7}); }, Code::kChanged));
  file.remove();
  EXPECT_TRUE(fails([&] { read_range(*reader, {4, 7}); }, Code::kChanged, "removed"));
}

TEST_F(WebHdfsCluster, AReaderFollowsItsFileWhenAnotherTakesTheName) {
  file.write("old old");
  const auto reader = file.open();
  change("PUT", "RENAME&destination=" + path_of(root, file.key) + ".old");
  file.write("new new");
  EXPECT_EQ(read_range(*reader, {0, 7}), "old old");
}

TEST_F(WebHdfsCluster, ManyReadsAtOnceAreRight) {
  const std::string bytes = random_bytes(200 * kKiB, 2);
  file.write(bytes);
  const auto reader = file.open();
  parallel_for(200, 16, [&](size_t i) {
    EXPECT_TRUE(read_range(*reader, {i * kKiB, (i + 1) * kKiB}) == bytes.substr(i * kKiB, kKiB));
  });
}

TEST_F(WebHdfsCluster, AnInterruptedWriterStillCleansUp) {
  auto writer = file.create();
  writer->append(std::string(17 * kMiB, 'x'));
  EXPECT_EQ(count_in(folder), 1);
  {
    const Interruptible stopped([] { throw Error(Code::kCancelled, "stopped"); });
    EXPECT_TRUE(fails([&] { writer->append(std::string(64 * kMiB, 'x')); }, Code::kCancelled));
    writer.reset();
  }
  EXPECT_EQ(count_in(folder), 0);
}

TEST_F(WebHdfsCluster, IdleTemporaryFilesAreCleared) {
  const std::string bytes(17 * kMiB, 'x');
  const auto first = file.create();
  const auto second = (folder / "second").create();
  first->append(bytes);
  second->append(bytes);
  (folder / "kept").write("x");
  folder.store->clear_abandoned(folder.key, std::chrono::hours(1));
  EXPECT_EQ(count_in(folder), 3);
  folder.store->clear_abandoned(file.key, {});
  EXPECT_EQ(count_in(folder), 2);
  folder.store->clear_abandoned(folder.parent().key, {});
  EXPECT_EQ(count_in(folder), 1);
  EXPECT_TRUE(fails([&] { first->commit(); }, Code::kNotFound));
  EXPECT_FALSE(file.stat());
}

}  // namespace
}  // namespace headrace::webhdfs
