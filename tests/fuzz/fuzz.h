// What the libFuzzer targets share. Each defines `fuzz`, which may throw Error and nothing else.
#pragma once

#include <cstdlib>
#include <string>

#include "base/error.h"
#include "store/store.h"

namespace headrace {

void fuzz(std::string_view input);

inline void require(bool condition) {
  if (!condition) std::abort();
}

class MemoryReader final : public Reader {
 public:
  explicit MemoryReader(std::string_view bytes)
      : bytes_(bytes), info_{.key = "input", .size = bytes.size()} {}

  const ObjectInfo& info() const override { return info_; }
  void read(uint64_t offset, std::span<char> out) const override {
    require(offset <= bytes_.size() && out.size() <= bytes_.size() - offset);
    bytes_.copy(out.data(), out.size(), offset);
  }

 private:
  std::string_view bytes_;
  ObjectInfo info_;
};

}  // namespace headrace

// NOLINTNEXTLINE: libFuzzer fixes the name, and each target includes this once.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    headrace::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const headrace::Error& error) {
    headrace::require(*error.what() != '\0');
  }
  return 0;
}
