// One item's transform, with every random choice made. With the item's bytes it decides the result.
#pragma once

#include "base/json.h"
#include "media/facts.h"

namespace headrace::media {

// A release that changes the bytes of any result must raise it.
inline constexpr uint32_t kTransformVersion = 1;

// Both widen with the reduction, as Pillow's do.
enum class Filter : std::uint8_t { kBilinear, kBicubic };

struct Box {
  uint32_t top = 0;
  uint32_t left = 0;
  Size size;

  bool operator==(const Box&) const = default;
};

// The upright picture is cropped to `region`, resized to `scaled`, cropped to `window` and
// mirrored.
struct View {
  Size source;
  Box region;
  Size scaled;
  Box window;
  Filter filter = Filter::kBilinear;
  bool is_flipped = false;

  bool operator==(const View&) const = default;
};

// An image gives uint8 [height, width, 3] in RGB, a video [frames, height, width, 3], and a sound
// float32 [channels, samples].
struct Job {
  Kind kind = Kind::kImage;
  View view;

  // Of a video. Frames are numbered as in its timeline, never fall, and may repeat.
  std::vector<uint32_t> frames;

  // Of a sound, or of a video's sound track. `samples` are those of the whole track at `rate`;
  // past its end they are zero.
  uint32_t rate = 0;
  uint32_t channels = 0;
  Interval samples;

  uint64_t result_bytes() const;
  bool operator==(const Job&) const = default;
};

Json as_json(const Job& job);
// Throws unless the boxes lie inside their pictures, and all is within the limits.
Job read_job(const Field& field);

// Names a result: 32 hexadecimal digits over the transform's version, the job and `content`, the
// digest of the item's bytes.
std::string result_hash(const Job& job, std::string_view content);

}  // namespace headrace::media
