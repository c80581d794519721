// A file's CRC-32C, joined from the checksums in the catalog.
#pragma once

#include "volume/snapshot.h"

namespace headrace::volume {

// None if it has bytes of a foreign object, or only a part of what one checksum covers.
std::optional<uint32_t> crc32c_of(const Tables& tables, const Contents& file);

}  // namespace headrace::volume
