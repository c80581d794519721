#include "cache/shared_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/process.h"

namespace headrace {
namespace {

// Descriptors, plus one, that a forked child closes: it would share their locks.
std::array<std::atomic<int>, 1024> closed_in_children;

std::atomic<int>* close_in_children(int number) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    for (std::atomic<int>& entry : closed_in_children) {
      if (const int listed = entry.exchange(0); listed != 0) ::close(listed - 1);
    }
  });
  for (std::atomic<int>& entry : closed_in_children) {
    if (int none = 0; entry.compare_exchange_strong(none, number + 1)) return &entry;
  }
  return nullptr;
}

struct flock lock_of(Interval range, short type) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(range.begin),
          .l_len = static_cast<off_t>(range.size())};
}

}  // namespace

SharedFile::SharedFile(std::string path, Mode mode)
    : path_(std::move(path)),
      number_(::open(path_.c_str(),
                     (mode == Mode::kReadOnly ? O_RDONLY : O_RDWR | O_CREAT) | O_CLOEXEC |
                         O_NOFOLLOW | O_NONBLOCK,
                     0666)),
      generation_(fork_generation()) {
  if (number_ < 0) throw system_error(errno, "open", path_);
  listed_ = close_in_children(number_);
  if (mode == Mode::kCreateDirect) {
    direct_number_ = ::open(path_.c_str(), O_WRONLY | O_DIRECT | O_CLOEXEC | O_NOFOLLOW);
  }
  // The kernel would read ahead into pages that have nothing to do with these.
  ::posix_fadvise(number_, 0, 0, POSIX_FADV_RANDOM);
}

SharedFile::~SharedFile() {
  if (generation_ != fork_generation()) return;
  if (listed_ != nullptr) *listed_ = 0;
  ::close(number_);
  if (direct_number_ >= 0) ::close(direct_number_);
}

bool SharedFile::try_write_directly(uint64_t offset, std::string_view bytes) {
  constexpr uint64_t kAlignment = 4 * kKiB;
  constexpr int kMostAtOnce = 16;
  if (direct_number_ < 0 ||
      (offset | bytes.size() | reinterpret_cast<uintptr_t>(bytes.data())) % kAlignment != 0) {
    return false;
  }
  const bool has_turn = ++direct_writes_ <= kMostAtOnce;
  const ssize_t count =
      has_turn ? ::pwrite(direct_number_, bytes.data(), bytes.size(), static_cast<off_t>(offset))
               : 0;
  --direct_writes_;
  return std::cmp_equal(count, bytes.size());
}

void SharedFile::read_bytes(uint64_t offset, char* out, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        ::pread(number_, out + done, size - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) throw system_error(errno, "read", path_);
    if (count == 0) {
      std::fill(out + done, out + size, '\0');
      return;
    }
    done += std::max<ssize_t>(count, 0);
  }
}

void SharedFile::write_bytes(uint64_t offset, const char* bytes, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        ::pwrite(number_, bytes + done, size - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) throw system_error(errno, "write", path_);
    done += std::max<ssize_t>(count, 0);
  }
}

uint64_t SharedFile::size() const {
  struct stat status = {};
  if (::fstat(number_, &status) != 0) throw system_error(errno, "look up", path_);
  return status.st_size;
}

void SharedFile::shorten(uint64_t bytes) const {
  if (size() > bytes && ::ftruncate(number_, static_cast<off_t>(bytes)) != 0) {
    throw system_error(errno, "shorten", path_);
  }
}

uint64_t SharedFile::possible_size() const {
  struct stat file = {};
  struct statvfs status = {};
  if (::fstatvfs(number_, &status) != 0 || ::fstat(number_, &file) != 0)
    throw system_error(errno, "look up", path_);
  const uint64_t free = uint64_t{status.f_bavail} * status.f_frsize;
  const uint64_t left_alone =
      std::clamp(uint64_t{status.f_blocks} * status.f_frsize / 20, kMiB, 4 * kGiB);
  return (static_cast<uint64_t>(file.st_blocks) * 512) + free - std::min(free, left_alone);
}

bool SharedFile::try_lock(Interval range) const {
  const struct flock lock = lock_of(range, F_WRLCK);
  if (::fcntl(number_, F_OFD_SETLK, &lock) == 0) return true;
  if (errno == EAGAIN || errno == EACCES || errno == EINTR) return false;
  throw system_error(errno, "lock", path_);
}

void SharedFile::unlock(Interval range) const noexcept {
  const struct flock lock = lock_of(range, F_UNLCK);
  ::fcntl(number_, F_OFD_SETLK, &lock);
}

bool SharedFile::is_locked(Interval range) const {
  struct flock lock = lock_of(range, F_RDLCK);
  if (::fcntl(number_, F_OFD_GETLK, &lock) != 0) throw system_error(errno, "lock", path_);
  return lock.l_type != F_UNLCK;
}

}  // namespace headrace
