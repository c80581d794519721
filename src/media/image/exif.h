// Which way up a picture is.
#pragma once

#include <string_view>

namespace headrace::media::image {

// The stored picture is transposed, and then mirrored, to be upright.
struct Orientation {
  bool is_transposed = false;
  bool mirrors_rows = false;  // The top row becomes the bottom one.
  bool mirrors_columns = false;
};

inline constexpr std::string_view kExifMark{"Exif\0\0", 6};

// `exif` may start with the mark. If it is damaged or silent, the picture is upright.
Orientation read_orientation(std::string_view exif);

}  // namespace headrace::media::image
