#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <charconv>

#include "base/settings.h"
#include "base/text.h"
#include "cli/commands.h"
#include "frontend/fuse/mount_table.h"

namespace headrace {
namespace {

constexpr int kExitMs = 30'000;

// A descriptor that is readable once the mount's process has ended, or -1.
int watch_process(const std::string& folder) {
  std::array<char, 32> text{};
  const ssize_t size =
      ::getxattr(folder.c_str(), fuse::kProcessAttribute, text.data(), text.size());
  pid_t pid = 0;
  if (size > 0) std::from_chars(text.data(), text.data() + size, pid);
  return pid > 0 ? static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)) : -1;
}

// 0, or an errno value. One whose process has died has nothing left to lose.
int make_durable(const std::string& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  const int number = ::fsync(descriptor) == 0 ? 0 : errno;
  ::close(descriptor);
  return number == ENOTCONN ? 0 : number;
}

void unmount(std::string folder, bool is_lazy, bool is_forced) {
  if (::umount2(folder.c_str(),
                UMOUNT_NOFOLLOW | (is_lazy ? MNT_DETACH : 0) | (is_forced ? MNT_FORCE : 0)) == 0)
    return;
  if (errno == EBUSY) {
    throw Error(Code::kIo, "{}: cannot unmount: it is in use", folder)
        .with_hint("close its files and leave its folders, or give --lazy");
  }
  if (errno != EPERM) throw system_error(errno, "unmount", folder);
  std::array<std::string, 3> words = {"fusermount3", is_lazy ? "-uz" : "-u", "--"};
  const std::array<char*, 5> arguments = {words[0].data(), words[1].data(), words[2].data(),
                                          folder.data()};
  pid_t child = 0;
  if (const int number =
          ::posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ))
    throw system_error(number, "run", words[0]).with_hint("install the package fuse3");
  int status = 0;
  ::waitpid(child, &status, 0);
  if (status != 0) throw Error(Code::kIo, "{}: cannot unmount it", folder);
}

}  // namespace

int run_umount(const ClusterArguments& arguments) {
  const auto mounted = fuse::find_mount(arguments.first);
  if (!mounted)
    throw Error(Code::kNotFound, "{}: no volume is mounted there", printable(arguments.first));
  const bool is_forced = arguments.flags.contains("force");
  const bool is_lazy = arguments.flags.contains("lazy") || is_forced;
  pollfd process{.fd = is_lazy ? -1 : watch_process(mounted->folder), .events = POLLIN};
  const int unsynced = is_lazy ? 0 : make_durable(mounted->folder);
  unmount(mounted->folder, is_lazy, is_forced);
  if (process.fd >= 0) {
    if (::poll(&process, 1, kExitMs) == 0)
      warn("its process goes on: it may be mounted elsewhere too");
    ::close(process.fd);
  }
  if (unsynced != 0) throw system_error(unsynced, "make its last changes durable", mounted->folder);
  return 0;
}

}  // namespace headrace
