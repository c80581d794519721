#include "media/image/exif.h"

#include "base/integers.h"

namespace headrace::media::image {
namespace {

constexpr uint64_t kOrientationTag = 0x112;
constexpr uint64_t kEntryBytes = 12;
constexpr uint64_t kLongType = 4;

// Zero past the end.
uint64_t number_at(std::string_view tiff, uint64_t offset, uint64_t bytes) {
  if (offset + bytes > tiff.size()) return 0;
  uint64_t number = 0;
  for (uint64_t i = 0; i < bytes; ++i)
    number =
        (number << 8U) | static_cast<uint8_t>(tiff[offset + (tiff[0] == 'M' ? i : bytes - 1 - i)]);
  return number;
}

uint64_t orientation_code(std::string_view tiff) {
  if (!tiff.starts_with("II") && !tiff.starts_with("MM")) return 0;
  const uint64_t directory = number_at(tiff, 4, 4);
  const uint64_t entries = number_at(tiff, directory, 2);
  for (uint64_t i = 0; i < entries; ++i) {
    const uint64_t entry = directory + 2 + (i * kEntryBytes);
    if (number_at(tiff, entry, 2) == kOrientationTag)
      return number_at(tiff, entry + 8, number_at(tiff, entry + 2, 2) == kLongType ? 4 : 2);
  }
  return 0;
}

}  // namespace

Orientation read_orientation(std::string_view exif) {
  if (exif.starts_with(kExifMark)) exif.remove_prefix(kExifMark.size());
  const uint64_t code = orientation_code(exif);
  return {.is_transposed = code >= 5 && code <= 8,
          .mirrors_rows = code == 3 || code == 4 || code == 7 || code == 8,
          .mirrors_columns = code == 2 || code == 3 || code == 6 || code == 7};
}

}  // namespace headrace::media::image
