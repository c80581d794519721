#include "volume/sums.h"

#include "base/checksum.h"
#include "store/set/striping.h"

namespace headrace::volume {

std::optional<uint64_t> find_damage(const Object& object, uint64_t start, std::string_view bytes) {
  const uint64_t piece = cell_bytes_of(object.size);
  for (uint64_t at = 0; at < bytes.size(); at += piece) {
    const uint64_t sum = (start + at) / piece * sizeof(uint32_t);
    if (sum + sizeof(uint32_t) > object.sums.size() ||
        crc32c(bytes.substr(at, piece)) != load<uint32_t>(object.sums.data() + sum)) {
      return start + at;
    }
  }
  return std::nullopt;
}

void read_copy(const Place& place, const Object& object, uint64_t start, std::span<char> out,
               Room& room) {
  const uint64_t piece = cell_bytes_of(object.size);
  const Interval wide{start / piece * piece,
                      std::min(divide_up(start + out.size(), piece) * piece, object.size)};
  const Buffer buffer = wide.size() == out.size() ? nullptr : room.acquire(wide.size());
  const std::span<char> bytes = buffer ? std::span(buffer.get(), wide.size()) : out;
  const auto reader = place.store->open_known(place.key, object.size);
  if (reader->info().size != object.size) {
    throw Error(Code::kCorrupt, "{}: has {} bytes, and was written with {}", place.key,
                reader->info().size, object.size);
  }
  // A network may damage what a disk has kept well.
  for (bool is_last = !reader->is_remote();; is_last = true) {
    reader->read(wide.begin, bytes);
    const auto damage = find_damage(object, wide.begin, {bytes.data(), bytes.size()});
    if (!damage) break;
    if (is_last)
      throw Error(Code::kCorrupt, "{}: the bytes from {} on fail their checksum", place.key,
                  *damage);
  }
  if (buffer) std::copy_n(buffer.get() + (start - wide.begin), out.size(), out.begin());
}

}  // namespace headrace::volume
