// cuFile on the host's memory. It is compiled against NVIDIA's header, so a caller whose types
// differ from the real ones fails here, and it ends a process that breaks the library's rules.
// CUFILE_FAULT names what goes wrong.
#include <cufile.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <map>
#include <string_view>

namespace {

constexpr size_t kPage = 4096;
constexpr CUfileError_t kSuccess{CU_FILE_SUCCESS, CUDA_SUCCESS};

struct State {
  bool is_open = false;
  std::map<const void*, size_t> memory;
  std::map<CUfileHandle_t, int> files;
  uintptr_t last_handle = 0;
  int transfers = 0;  // Since memory was last registered.
};

State& state() {
  static State one;
  return one;
}

bool is_fault(std::string_view name) {
  const char* fault = std::getenv("CUFILE_FAULT");
  return fault != nullptr && name == fault;
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::cerr << "cuFile was misused: " << rule << '\n';
  std::abort();
}

template <typename Move>
ssize_t transfer(CUfileHandle_t handle, const void* base, size_t size, off_t in_file,
                 off_t in_memory, const Move& move) {
  require(state().files.contains(handle), "the file is registered");
  require(is_fault("unpinned") ||
              (state().memory.contains(base) && in_memory + size <= state().memory.at(base)),
          "the base is the registered one, and the transfer is within its memory");
  require((reinterpret_cast<uintptr_t>(base) | size | in_file | in_memory) % kPage == 0,
          "everything is aligned");
  const bool is_later = ++state().transfers > 1;
  if (is_later && is_fault("refused")) return -CU_FILE_CUDA_POINTER_INVALID;
  if (is_fault("short")) size = std::min(size, 50 * kPage);
  if (!is_later || !is_fault("failing")) return move(state().files.at(handle), size);
  move(state().files.at(handle), kPage);
  errno = EIO;
  return -1;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUfileError_t cuFileDriverOpen() {
  state().is_open = true;
  return kSuccess;
}

CUfileError_t cuFileHandleRegister(CUfileHandle_t* handle, CUfileDescr_t* description) {
  require(state().is_open, "the driver is open");
  require(description->type == CU_FILE_HANDLE_TYPE_OPAQUE_FD && description->fs_ops == nullptr,
          "the file is a plain descriptor");
  require(
      (::fcntl(description->handle.fd, F_GETFL) & (O_DIRECT | O_NONBLOCK | O_APPEND)) == O_DIRECT,
      "it was opened for direct transfers");
  if (is_fault("unsupported")) return {CU_FILE_IO_NOT_SUPPORTED, CUDA_SUCCESS};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is opaque.
  *handle = reinterpret_cast<CUfileHandle_t>(++state().last_handle);
  state().files[*handle] = description->handle.fd;
  return kSuccess;
}

void cuFileHandleDeregister(CUfileHandle_t handle) {
  require(state().files.contains(handle) && ::fcntl(state().files.at(handle), F_GETFL) >= 0,
          "a file is deregistered once, before it is closed");
  state().files.erase(handle);
}

CUfileError_t cuFileBufRegister(const void* base, size_t size, int flags) {
  require(state().is_open && flags == 0, "the driver is open, and there are no flags");
  require(state().memory.empty() && state().files.empty(), "nothing was left registered");
  state().transfers = 0;
  if (is_fault("unpinned")) return {CU_FILE_GPU_MEMORY_PINNING_FAILED, CUDA_SUCCESS};
  state().memory[base] = size;
  return kSuccess;
}

CUfileError_t cuFileBufDeregister(const void* base) {
  require(state().memory.erase(base) == 1, "the memory is registered");
  return kSuccess;
}

ssize_t cuFileRead(CUfileHandle_t handle, void* base, size_t size, off_t in_file, off_t in_memory) {
  return transfer(handle, base, size, in_file, in_memory, [&](int file, size_t bytes) {
    char* into = static_cast<char*>(base) + in_memory;
    const ssize_t count = ::pread(file, into, bytes, in_file);
    if (is_fault("flipping")) into[bytes / 2] ^= 1;
    return count;
  });
}

ssize_t cuFileWrite(CUfileHandle_t handle, const void* base, size_t size, off_t in_file,
                    off_t in_memory) {
  return transfer(handle, base, size, in_file, in_memory, [&](int file, size_t bytes) {
    return ::pwrite(file, static_cast<const char*>(base) + in_memory, bytes, in_file);
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
