// NVIDIA's cuFile, loaded at run time: HEADRACE_CUFILE, or else libcufile.so.0. Failures throw
// Error. The calling thread needs the CUDA context of the memory.
#pragma once

#include <span>
#include <string>

#include "base/integers.h"

namespace headrace::checkpoint::cufile {

// Of offsets and sizes, for a transfer that needs none of the library's own buffers.
inline constexpr uint64_t kAlignment = 4 * kKiB;

// A GPU's memory, pinned for transfers while this lives. If it cannot be, they are only slower.
class Memory {
 public:
  explicit Memory(std::span<char> bytes);
  ~Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  char* base() const { return base_; }

 private:
  char* base_;
  bool is_registered_;
};

// Transfers begin at the memory's first byte, and are done when they return. They do not wait for
// the work on any stream.
class File {
 public:
  // The descriptor has O_DIRECT, and outlives this.
  File(int descriptor, std::string path);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  // It fills the memory up to the next aligned size, as far as the file goes.
  void read(Interval range, const Memory& into) const;
  void write(Interval range, const Memory& from) const;

 private:
  std::string path_;
  void* handle_ = nullptr;
};

}  // namespace headrace::checkpoint::cufile
