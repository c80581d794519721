// Where the bytes of the tensors that are being written come from.
#pragma once

#include <functional>
#include <span>

#include "base/integers.h"

namespace headrace::checkpoint {

// Some of a piece's bytes, counted in row-major order, and where they go.
struct Fill {
  size_t piece = 0;
  uint64_t offset = 0;
  std::span<char> into;
  std::span<char> segment;  // All the staging memory around `into`, for a source that pins it.
};

// Fills them all before it returns. It is called on the saver's thread, in the order of the files.
using Source = std::function<void(std::span<const Fill>)>;

// For pieces that lie contiguous in this process's memory. A piece whose address is null goes to
// `others`. Neither argument is copied.
Source memory_source(std::span<const char* const> addresses, unsigned threads,
                     const Source& others);

}  // namespace headrace::checkpoint
