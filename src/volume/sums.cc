#include "volume/sums.h"

#include "base/checksum.h"

namespace headrace::volume {

std::string sums_of(std::string_view object) {
  std::string sums;
  const uint64_t piece = piece_bytes_of(object.size());
  for (uint64_t at = 0; at < object.size(); at += piece)
    append_value(sums, crc32c(object.substr(at, piece)));
  return sums;
}

std::optional<uint64_t> find_damage(const Object& object, uint64_t start, std::string_view bytes) {
  const uint64_t piece = piece_bytes_of(object.size);
  for (uint64_t at = 0; at < bytes.size(); at += piece) {
    const uint64_t sum = (start + at) / piece * sizeof(uint32_t);
    if (sum + sizeof(uint32_t) > object.sums.size() ||
        crc32c(bytes.substr(at, piece)) != load<uint32_t>(object.sums.data() + sum)) {
      return start + at;
    }
  }
  return std::nullopt;
}

}  // namespace headrace::volume
