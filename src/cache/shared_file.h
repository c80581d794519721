// A file that the processes of a host read, write and lock at once.
//
// It is never mapped, so a full, failing or truncated disk is an Error and never a signal. Its
// locks end with the process, however that ends: a forked child does not keep them alive.
#pragma once

#include <atomic>
#include <span>
#include <string>

#include "base/integers.h"

namespace headrace {

// Thread-safe. Locks exclude other SharedFiles, in any process, but not this one's other threads.
class SharedFile {
 public:
  enum class Mode : std::uint8_t { kCreate, kCreateDirect, kReadOnly };

  explicit SharedFile(std::string path, Mode mode = Mode::kCreate);
  ~SharedFile();
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;

  const std::string& path() const { return path_; }

  // What lies past the end reads as zeros.
  template <typename T, size_t Extent>
  void read(uint64_t offset, std::span<T, Extent> values) const {
    read_bytes(offset, reinterpret_cast<char*>(values.data()), values.size_bytes());
  }
  template <typename T, size_t Extent>
  void write(uint64_t offset, std::span<T, Extent> values) const {
    write_bytes(offset, reinterpret_cast<const char*>(values.data()), values.size_bytes());
  }

  // Past the kernel's cache, which costs a tenth of the processor time and pushes nothing out of
  // memory. False if the file system or the alignment forbids it, or the disk has a queue.
  bool try_write_directly(uint64_t offset, std::string_view bytes);

  uint64_t size() const;
  void shorten(uint64_t bytes) const;
  // The size that the file may grow to, leaving some of the file system for everything else.
  uint64_t possible_size() const;

  bool try_lock(Interval range) const;
  void unlock(Interval range) const noexcept;
  bool is_locked(Interval range) const;

 private:
  void read_bytes(uint64_t offset, char* out, size_t size) const;
  void write_bytes(uint64_t offset, const char* bytes, size_t size) const;

  std::string path_;
  int number_;
  uint64_t generation_;
  std::atomic<int>* listed_ = nullptr;
  int direct_number_ = -1;
  std::atomic<int> direct_writes_{0};
};

}  // namespace headrace
