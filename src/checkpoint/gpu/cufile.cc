#include "checkpoint/gpu/cufile.h"

#include <dlfcn.h>
#include <sys/types.h>

#include <cerrno>

#include "base/error.h"
#include "base/settings.h"

namespace headrace::checkpoint::cufile {
namespace {

// The library's binary interface, so that a build needs no CUDA toolkit.
struct Status {
  int code;
  int cuda_code;
};
struct Description {
  int kind = 1;  // A Linux descriptor.
  union {
    int descriptor;
    void* other;
  } file;
  const void* operations = nullptr;
};
constexpr int kAlreadyOpen = 5026;

struct Library {
  Status (*open_driver)();
  Status (*register_file)(void** handle, Description* description);
  void (*deregister_file)(void* handle);
  Status (*register_memory)(const void* base, size_t bytes, int flags);
  Status (*deregister_memory)(const void* base);
  ssize_t (*read)(void* handle, void* base, size_t bytes, off_t in_file, off_t in_memory);
  ssize_t (*write)(void* handle, const void* base, size_t bytes, off_t in_file, off_t in_memory);
};

Error unloadable() {
  const char* cause = ::dlerror();
  return {Code::kUnsupported, "cuFile cannot be loaded: {}",
          cause != nullptr ? cause : "a function is missing"};
}

template <typename Function>
void find(void* handle, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(handle, name));
  if (function == nullptr) throw unloadable();
}

// The driver is never closed, since other libraries in the trainer may use it.
Library load_library() {
  void* handle = ::dlopen(environment("HEADRACE_CUFILE").value_or("libcufile.so.0").c_str(),
                          RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) throw unloadable();
  Library loaded{};
  find(handle, "cuFileDriverOpen", loaded.open_driver);
  find(handle, "cuFileHandleRegister", loaded.register_file);
  find(handle, "cuFileHandleDeregister", loaded.deregister_file);
  find(handle, "cuFileBufRegister", loaded.register_memory);
  find(handle, "cuFileBufDeregister", loaded.deregister_memory);
  find(handle, "cuFileRead", loaded.read);
  find(handle, "cuFileWrite", loaded.write);
  if (const int code = loaded.open_driver().code; code != 0 && code != kAlreadyOpen)
    throw Error(Code::kUnsupported, "cuFile's driver does not open: its error is {}", code);
  return loaded;
}

const Library& library() {
  static const Library loaded = load_library();
  return loaded;
}

// `step` moves what is left after so many bytes.
template <typename Step>
void transfer(uint64_t bytes, std::string_view action, const std::string& path, const Step& step) {
  for (uint64_t done = 0; done < bytes;) {
    const ssize_t count = step(done);
    if (count == -1 && errno == EINTR) continue;
    if (count == -1) throw system_error(errno, fmt::format("{} through cuFile", action), path);
    if (count == 0) throw Error(Code::kIo, "{}: cuFile's {} ended early", path, action);
    if (count < 0)
      throw Error(Code::kIo, "{}: cuFile cannot {} it: its error is {}", path, action, -count);
    done += static_cast<uint64_t>(count);
  }
}

}  // namespace

Memory::Memory(std::span<char> bytes)
    : base_(bytes.data()),
      is_registered_(library().register_memory(base_, bytes.size(), 0).code == 0) {}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the library.
Memory::~Memory() {
  if (is_registered_) library().deregister_memory(base_);
}

File::File(int descriptor, std::string path) : path_(std::move(path)) {
  Description description{.file = {.descriptor = descriptor}};
  if (const int code = library().register_file(&handle_, &description).code; code != 0)
    throw Error(Code::kUnsupported, "{}: cuFile does not take it: its error is {}", path_, code);
}

// NOLINTNEXTLINE(bugprone-exception-escape): as above.
File::~File() { library().deregister_file(handle_); }

void File::read(Interval range, const Memory& into) const {
  const uint64_t asked = divide_up(range.size(), kAlignment) * kAlignment;
  transfer(range.size(), "read", path_, [&](uint64_t done) {
    return library().read(handle_, into.base(), asked - done,
                          static_cast<off_t>(range.begin + done), static_cast<off_t>(done));
  });
}

void File::write(Interval range, const Memory& from) const {
  transfer(range.size(), "write", path_, [&](uint64_t done) {
    return library().write(handle_, from.base(), range.size() - done,
                           static_cast<off_t>(range.begin + done), static_cast<off_t>(done));
  });
}

}  // namespace headrace::checkpoint::cufile
