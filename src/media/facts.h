// What can be known of an image, a video or a sound without decoding it.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace headrace::media {

enum class Kind : std::uint8_t { kImage, kVideo, kAudio };

constexpr std::string_view name_of(Kind kind) {
  if (kind == Kind::kImage) return "image";
  return kind == Kind::kVideo ? "video" : "audio";
}

// Past these, an item is refused before anything is allocated for it.
inline constexpr uint32_t kLongestSide = 65'500;
inline constexpr uint64_t kMostImagePixels = uint64_t{1} << 27U;
inline constexpr uint64_t kMostFramePixels = uint64_t{8192} * 4352;
inline constexpr uint32_t kMostFrames = 1U << 22U;
inline constexpr uint64_t kSecond = 1'000'000;  // Times are in microseconds.
inline constexpr uint64_t kLongestClip = uint64_t{24} * 3600 * kSecond;
inline constexpr uint32_t kHighestRate = 768'000;
inline constexpr uint32_t kMostChannels = 64;
inline constexpr uint64_t kLargestImageBytes = kGiB;
inline constexpr uint64_t kLargestResultBytes = 2 * kGiB;

struct Size {
  uint32_t height = 0;
  uint32_t width = 0;

  uint64_t pixels() const { return uint64_t{height} * width; }
  bool operator==(const Size&) const = default;
};

struct Facts {
  Size size;  // Upright. Zero for a sound.
  // Of a video.
  uint32_t frames = 0;
  uint32_t keyframes = 0;
  uint64_t duration_us = 0;  // Or of a sound.
  // Of a sound, or of a video's first sound track. Zero if it has none.
  uint32_t rate = 0;
  uint32_t channels = 0;

  bool operator==(const Facts&) const = default;
};

// A video's frames, in the order in which they are shown.
struct Timeline {
  // A tick lasts `tick_numerator / tick_denominator` seconds.
  uint32_t tick_numerator = 1;
  uint32_t tick_denominator = 1;
  std::vector<int64_t> ticks;       // The container's timestamps, never falling.
  std::vector<uint32_t> keyframes;  // Frames, rising.
  // Its timestamps do not tell its frames apart or in order, as in an AVI, so a decoder must count.
  bool is_counted = false;

  // From the first frame.
  uint64_t time_us(uint32_t frame) const {
    return saturate(static_cast<Uint128>(Int128{ticks[frame]} - ticks.front()) * tick_numerator *
                    kSecond / tick_denominator);
  }
  bool operator==(const Timeline&) const = default;
};

// An item's encoded bytes. A long clip need not be in memory.
struct Input {
  static Input of(std::string_view bytes) { return {bytes.size(), bytes, {}}; }

  uint64_t size = 0;
  std::string_view whole;  // Unless there is a `read`.
  // Fills a range inside `size`. What it throws is thrown to the decoder's caller as it is.
  std::function<void(uint64_t offset, std::span<char> out)> read;
};

}  // namespace headrace::media
