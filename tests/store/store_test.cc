#include <gtest/gtest.h>

#include <filesystem>

#include "open/opener.h"
#include "store/directory_store.h"
#include "support/files.h"

namespace headrace {
namespace {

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
