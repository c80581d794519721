// The element types, by their names in safetensors.
#pragma once

#include <optional>
#include <string_view>

#include "base/integers.h"

namespace headrace::checkpoint {

struct DType {
  std::string_view name = "U8";
  uint8_t width = 1;  // In bytes.
  // An element of F4 is a byte of two values, as in PyTorch. A safetensors header counts values.
  uint8_t values = 1;

  bool operator==(const DType&) const = default;
};

std::optional<DType> dtype_named(std::string_view name);

}  // namespace headrace::checkpoint
