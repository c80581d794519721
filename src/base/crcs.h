// The CRCs that S3 knows, of bytes that come in pieces. Each starts from 0.
#pragma once

#include <string_view>

#include "base/integers.h"

namespace headrace {

uint32_t extend_crc32(uint32_t crc, std::string_view bytes);
// `bytes` must be shorter than 2 GiB.
uint32_t extend_crc32c(uint32_t crc, std::string_view bytes);
uint64_t extend_crc64nvme(uint64_t crc, std::string_view bytes);

}  // namespace headrace
