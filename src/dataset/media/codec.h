// The compression of Parquet's pages.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/integers.h"

namespace headrace::media_index {

// kSnappy's bytes lack the length that starts a whole stream, so they may be fragments of one.
enum class Codec : std::uint8_t { kNone, kSnappy, kZstd, kGzip };

inline constexpr uint64_t kLargestPageBytes = kGiB;

// Nothing unless `packed` gives exactly so many bytes, which are at most kLargestPageBytes.
std::optional<std::string> unpack(Codec codec, std::string_view packed, uint64_t bytes);

}  // namespace headrace::media_index
