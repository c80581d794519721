#include "store/local_tree.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <random>

#include "base/checksum.h"
#include "base/error.h"
#include "base/process.h"
#include "store/local_file.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

bool is_absent(int number) { return number == ENOENT || number == ENOTDIR; }

FileKind kind_of(mode_t mode) {
  if (S_ISREG(mode)) return FileKind::kFile;
  if (S_ISDIR(mode)) return FileKind::kFolder;
  return S_ISLNK(mode) ? FileKind::kLink : FileKind::kSpecial;
}

// A temporary file is ".TARGET-RANDOM-KERNEL.headrace-tmp".
std::string start_for(const fs::path& target) {
  return fmt::format(".{:08x}-", crc32c(target.filename().native()));
}

// Processes under one kernel see each other's locks.
std::string own_ending() {
  static const uint32_t kernel = [] {
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    return boot.empty() ? std::random_device()() : crc32c(boot);
  }();
  return fmt::format("-{:08x}{}", kernel, kTemporarySuffix);
}

void clear_if_abandoned(const std::string& path, Duration idle) {
  try {
    const Descriptor file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, "open");
    const bool is_free = ::flock(file.get(), LOCK_SH | LOCK_NB) == 0;
    if (!is_free && errno == EWOULDBLOCK) return;
    const auto age = fs::file_time_type::clock::now() - fs::last_write_time(path);
    if ((is_free && path.ends_with(own_ending())) || idle == Duration::zero() || age >= idle) {
      ::unlink(path.c_str());
    }
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it is gone, or not ours.
  }
}

}  // namespace

LocalEntry look_at(const std::string& path, Links links) {
  struct stat status = {};
  const bool followed = links == Links::kFollow && ::stat(path.c_str(), &status) == 0;
  if (!followed && ::lstat(path.c_str(), &status) != 0) {
    if (is_absent(errno)) return {.info = {.key = path}};
    throw system_error(errno, "look up", path);
  }
  return {.info = describe_file(path, status),
          .kind = kind_of(status.st_mode),
          .device = status.st_dev,
          .inode = status.st_ino,
          .changed_ns = (status.st_ctim.tv_sec * 1'000'000'000) + status.st_ctim.tv_nsec};
}

std::vector<std::string> paths_in(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    if (!entry->path().native().ends_with(kTemporarySuffix)) paths.push_back(entry->path());
  }
  if (failure && !is_absent(failure.value())) throw system_error(failure.value(), "list", folder);
  std::ranges::sort(paths);
  return paths;
}

std::string temporary_for(const std::string& path) {
  return fs::path(path).replace_filename(
      fmt::format("{}{:.16}{}", start_for(path), random_id(), own_ending()));
}

void clear_temporaries(const std::string& path, Duration idle, Depth depth) {
  std::error_code failure;
  const bool is_folder = fs::is_directory(path, failure);
  const std::string start = is_folder ? "." : start_for(path);
  for (fs::recursive_directory_iterator
           entry(is_folder ? fs::path(path) : fs::path(path).parent_path(),
                 fs::directory_options::skip_permission_denied, failure),
       end;
       !failure && entry != end; entry.increment(failure)) {
    check_interrupt();
    if (!is_folder || depth == Depth::kFolder) entry.disable_recursion_pending();
    const std::string name = entry->path().filename();
    if (name.starts_with(start) && name.ends_with(kTemporarySuffix)) {
      clear_if_abandoned(entry->path(), idle);
    }
  }
}

}  // namespace headrace
