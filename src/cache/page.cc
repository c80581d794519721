#include "cache/page.h"

#include <fmt/core.h>
// The library's own build has no AVX2, and every cached byte is hashed.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

#include <array>

namespace headrace {

uint64_t hash_bytes(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t hash_page(ObjectId object, uint64_t page) {
  const std::array words{object.name, object.version, page};
  return hash_bytes({reinterpret_cast<const char*>(words.data()), sizeof words});
}

uint64_t object_name(std::string_view server, std::string_view key) {
  return hash_bytes(key, hash_bytes(server));
}

ObjectId object_id(std::string_view server, const ObjectInfo& object) {
  const std::string all =
      fmt::format("{}\n{}\n{}\n{}", server, object.key, object.version, object.size);
  return {object_name(server, object.key), hash_bytes(all, object.changed_ns) | 1U};
}

uint64_t wall_time_us() {
  return std::chrono::duration_cast<Duration>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

}  // namespace headrace
