// The unit of the cache: a page of one version of one object. A page is never invalidated, only
// forgotten.
#pragma once

#include <string_view>

#include "store/store.h"

namespace headrace {

// A range costs about one page more than its size, and the loader's ranges start anywhere.
inline constexpr uint64_t kPageBytes = 16 * kKiB;

struct ObjectId {
  uint64_t name = 0;     // Of the server and the key. Forecasts go by this alone.
  uint64_t version = 0;  // Of those, the version and the size. Never 0.

  bool operator==(const ObjectId&) const = default;
};

uint64_t object_name(std::string_view server, std::string_view key);
ObjectId object_id(std::string_view server, const ObjectInfo& object);

uint64_t hash_bytes(std::string_view bytes, uint64_t seed = 0);
uint64_t hash_page(ObjectId object, uint64_t page);

inline Interval pages_of(Interval bytes) {
  return {bytes.begin / kPageBytes, divide_up(bytes.end, kPageBytes)};
}

// What the disk keeps beside a page. Times are microseconds since 1970.
struct PageRecord {
  ObjectId object;
  uint64_t page = 0;
  uint64_t checksum = 0;  // Of its bytes, seeded with its name, so no other page's can pass.
  uint64_t stored_at = 0;
  uint64_t used_at = 0;

  bool is_empty() const { return object.version == 0; }
};

uint64_t wall_time_us();

}  // namespace headrace
