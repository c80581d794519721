// The memory of one transfer, as its owner tells the peer who is to read it.
#pragma once

#include <optional>
#include <string>

#include "base/integers.h"

namespace headrace::rdma {

// A smaller body is quicker by TCP, and none is larger.
inline constexpr uint64_t kLeastBytes = 256 * kKiB;
inline constexpr uint64_t kMostBytes = 4 * kMiB;
inline constexpr size_t kLongestAddress = 256;

struct Window {
  std::string address;  // The fabric's own bytes.
  uint64_t key = 0;
  uint64_t base = 0;
  uint64_t bytes = 0;

  // "KEY-BASE-BYTES-ADDRESS": three decimal numbers, and the address percent-encoded.
  std::string text() const;
  // None unless it is within the limits.
  static std::optional<Window> parse(std::string_view text);
};

}  // namespace headrace::rdma
