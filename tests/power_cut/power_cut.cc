// Preloaded into a program, this kills it at its POWER_CUT_AT-th change to the file system, and
// logs the changes before that to POWER_CUT_LOG. From the log a test can tell what was never
// synced.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <mutex>
#include <string>

namespace {

const char* setting(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) std::abort();
  return value;
}

int count_and_log(const std::string& record, const std::function<int()>& call) {
  static std::mutex mutex;
  static long left = std::stol(setting("POWER_CUT_AT"));
  static const int log = ::open(setting("POWER_CUT_LOG"), O_WRONLY | O_CREAT | O_TRUNC, 0666);
  const std::lock_guard lock(mutex);
  if (left-- == 0) {
    ::kill(::getpid(), SIGKILL);
    ::pause();
  }
  const int result = call();
  const int number = errno;
  const std::string line = record + "\n";
  if (result == 0 && ::write(log, line.data(), line.size()) < 0) std::abort();
  errno = number;
  return result;
}

template <typename... Arguments>
int change(const char* name, const std::string& record, Arguments... arguments) {
  const auto real = reinterpret_cast<int (*)(Arguments...)>(::dlsym(RTLD_NEXT, name));
  return count_and_log(record, [&] { return real(arguments...); });
}

}  // namespace

// Under names of their own, since the C library's declarations differ from release to release.
#pragma GCC visibility push(default)
extern "C" {
int cut_fsync(int file) __asm__("fsync");
int cut_mkdir(const char* path, mode_t mode) __asm__("mkdir");
int cut_remove(const char* path) __asm__("remove");
int cut_rename(const char* from, const char* to) __asm__("rename");
int cut_renameat2(int a, const char* from, int b, const char* to,
                  unsigned flags) __asm__("renameat2");
}
#pragma GCC visibility pop

int cut_fsync(int file) {
  const std::string path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file));
  return change("fsync", "sync\t" + path, file);
}

int cut_mkdir(const char* path, mode_t mode) {
  return change("mkdir", std::string("mkdir\t") + path, path, mode);
}

int cut_remove(const char* path) { return change("remove", std::string("remove\t") + path, path); }

int cut_rename(const char* from, const char* to) {
  return change("rename", std::string("rename\t") + from + "\t" + to, from, to);
}

int cut_renameat2(int a, const char* from, int b, const char* to, unsigned flags) {
  return change("renameat2", std::string("rename\t") + from + "\t" + to, a, from, b, to, flags);
}
