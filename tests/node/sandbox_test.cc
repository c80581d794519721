#include "node/decode/sandbox.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace headrace::node {
namespace {

bool can_map(uint64_t bytes, int protection) {
  return ::mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

// Exits with the number of the first thing that is not as it should be.
[[noreturn]] void try_everything() {
  static_cast<void>(
      std::signal(SIGXFSZ, SIG_IGN));  // A sanitizer may write to the captured stderr.
  enter_sandbox(64 * kMiB);
  const std::array<bool, 7> is_right = {can_map(kMiB, PROT_READ | PROT_WRITE),
                                        !can_map(128 * kMiB, PROT_READ | PROT_WRITE),
                                        !can_map(kMiB, PROT_READ | PROT_EXEC),
                                        ::open("/dev/null", O_RDONLY | O_CLOEXEC) < 0,
                                        ::socket(AF_UNIX, SOCK_STREAM, 0) < 0,
                                        ::syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) < 0,
                                        ::kill(::getpid(), 0) < 0};
  ::_exit(static_cast<int>(std::ranges::find(is_right, false) - is_right.begin()));
}

TEST(SandboxDeathTest, LeavesOnlyMemoryAndOpenDescriptors) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(try_everything(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace headrace::node
