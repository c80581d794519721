// What a disk's node and its callers must spell alike. docs/api.md is the reference.
#pragma once

#include "cluster/wire.h"

namespace headrace::cluster {

// The most that one request reads or writes.
inline constexpr uint64_t kDiskPartBytes = 4 * kMiB;
inline constexpr size_t kMostDiskRemovals = 256;

bool is_on_disk(std::string_view typed);

// Eight hexadecimal digits.
std::string format_crc(uint32_t crc);

// Its key is relative, so `as_json` could not keep the time of its last change.
Json disk_entry(const ObjectInfo& entry);
ObjectInfo read_disk_entry(const Field& field);

}  // namespace headrace::cluster
