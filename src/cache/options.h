// The settings of the host cache. docs/cache.md is the manual.
#pragma once

#include <optional>
#include <string>

#include "base/integers.h"
#include "base/interrupt.h"

namespace headrace {

// As users give them, by flag or argument. What is empty comes from the environment.
struct CacheSettings {
  std::string dir;
  std::string size;
  std::string eviction;
  std::string ttl;
};

enum class Eviction : std::uint8_t { kPlanned, kLru, kTtl };

struct CacheOptions {
  std::string dir;
  // With none, a cache keeps the size that it has. With 0 no disk is used.
  std::optional<uint64_t> disk_bytes;
  Eviction eviction = Eviction::kPlanned;
  Duration ttl = std::chrono::hours(1);
  uint64_t memory_bytes = 64 * kMiB;
};

inline constexpr uint64_t kSmallestCacheBytes = 256 * kKiB;
inline constexpr uint64_t kLargestCacheBytes = 32 * kKiB * kGiB;

// Throws kUsage.
CacheOptions resolve(const CacheSettings& settings);

}  // namespace headrace
