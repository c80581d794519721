// What needs a server is in tests/python/test_s3_archive.py.
#include "store/archive.h"

#include <gtest/gtest.h>

#include "store/directory_store.h"
#include "store/forwarding_store.h"

namespace headrace {
namespace {

TEST(Archive, ALocalFolderHasNone) {
  const auto folder = make_directory_store();
  EXPECT_EQ(archive_of({folder, "/"}), nullptr);
  EXPECT_EQ(archive_of({std::make_shared<ForwardingStore>(folder), "/"}), nullptr);
}

TEST(Archive, AnUnreadableSectorIsNotAFrozenObject) {
  const Error frozen = frozen_error("s3://a/b", "read");
  EXPECT_TRUE(is_frozen(frozen));
  EXPECT_TRUE(is_frozen(Error(Code::kIo, "/file: {}", frozen.what()).with_errno(ENODATA)));
  EXPECT_FALSE(is_frozen(system_error(ENODATA, "read", "/disk/b")));
}

}  // namespace
}  // namespace headrace
