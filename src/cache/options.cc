#include "cache/options.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/settings.h"
#include "base/text.h"
#include "store/place.h"

namespace headrace {
namespace {

bool is_on_this_host(const std::string& path) {
  constexpr uint32_t kLustre = 0x0bd00bd0;
  constexpr uint32_t kGpfs = 0x47504653;
  constexpr uint32_t kBeeGfs = 0x19830326;
  constexpr uint32_t kWeka = 0x18031977;
  constexpr std::array<uint32_t, 8> kShared{NFS_SUPER_MAGIC,  CEPH_SUPER_MAGIC,
                                            FUSE_SUPER_MAGIC, SMB2_SUPER_MAGIC,
                                            kLustre,          kGpfs,
                                            kBeeGfs,          kWeka};
  struct statfs status = {};
  return ::statfs(path.c_str(), &status) == 0 &&
         std::ranges::count(kShared, static_cast<uint32_t>(status.f_type)) == 0;
}

// On a cluster the home folder is usually shared by all hosts, and slow.
std::string default_dir() {
  if (const auto folder = environment("XDG_CACHE_HOME")) return *folder + "/headrace";
  if (const auto home = environment("HOME"); home && is_on_this_host(*home)) {
    return *home + "/.cache/headrace";
  }
  const std::string folder = fmt::format("/var/tmp/headrace-{}", ::geteuid());
  struct stat status = {};
  const bool is_foreign = ::lstat(folder.c_str(), &status) == 0 && status.st_uid != ::geteuid();
  return is_foreign ? "" : folder;
}

std::string absolute_dir(std::string typed) {
  if (has_scheme(typed) || typed.find('\0') != std::string::npos) {
    throw Error(Code::kUsage, "the cache must be in a local folder, not {}", quote(typed));
  }
  if (typed.starts_with("~/")) typed.replace(0, 1, environment("HOME").value_or("~"));
  return std::filesystem::absolute(typed);
}

uint64_t parse_cache_size(const std::string& text) {
  uint64_t bytes = 0;
  try {
    bytes = parse_size(text);
  } catch (const Error& problem) {
    throw Error(Code::kUsage, "the cache's size: {}", problem.what()).with_hint(problem.hint());
  }
  if (bytes != 0 && (bytes < kSmallestCacheBytes || bytes > kLargestCacheBytes)) {
    throw Error(Code::kUsage, "the cache's size must be 0, for none, or from {} to {}, not {}",
                format_size(kSmallestCacheBytes), format_size(kLargestCacheBytes), quote(text));
  }
  return bytes;
}

Eviction parse_eviction(const std::string& text) {
  const std::string name = lower_case(text);
  if (name == "planned") return Eviction::kPlanned;
  if (name == "lru") return Eviction::kLru;
  if (name == "ttl") return Eviction::kTtl;
  throw Error(Code::kUsage, "the cache's eviction must be planned, lru or ttl, not {}",
              quote(text));
}

}  // namespace

CacheOptions resolve(const CacheSettings& settings) {
  const auto chosen = [](const std::string& given, const char* variable) {
    return given.empty() ? environment(variable) : given;
  };
  CacheOptions options;
  const auto dir = chosen(settings.dir, "HEADRACE_CACHE_DIR");
  options.dir = dir ? absolute_dir(*dir) : default_dir();
  if (const auto size = chosen(settings.size, "HEADRACE_CACHE_SIZE")) {
    options.disk_bytes = parse_cache_size(*size);
  }
  if (const auto eviction = chosen(settings.eviction, "HEADRACE_CACHE_EVICTION")) {
    options.eviction = parse_eviction(*eviction);
  }
  if (const auto ttl = chosen(settings.ttl, "HEADRACE_CACHE_TTL")) {
    options.ttl = parse_duration("the cache's ttl", *ttl);
  }
  return options;
}

}  // namespace headrace
