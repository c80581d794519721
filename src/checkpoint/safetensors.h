// The safetensors format: the length of a JSON header, the header, and the tensors with no gaps.
#pragma once

#include <map>
#include <span>

#include "checkpoint/box.h"
#include "checkpoint/dtype.h"
#include "store/store.h"

namespace headrace::checkpoint {

// The stock library's limit, and the 8 bytes before it.
inline constexpr uint64_t kLargestHeaderBytes = 100'000'008;

// A tensor in a file, which may be a part of a larger one.
struct Stored {
  std::string name;
  DType dtype;
  Box box;
  bool is_part = false;
  uint64_t begin = 0;  // In the file.

  uint64_t bytes() const { return volume(box.size) * dtype.width; }
};

// The header, with its length before it, for tensors in this order. Sets each `begin`. They are
// aligned if the widest types come first.
std::string encode_header(std::span<Stored> tensors);

// In the file's order. Refuses a header that does not account for every byte of the file.
std::vector<Stored> decode_header(std::string_view header, const ObjectInfo& file);

std::vector<Stored> read_header(const Reader& file);

}  // namespace headrace::checkpoint
