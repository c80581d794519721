#include "media/image/picture.h"

#include "base/buffer_pool.h"

namespace headrace::media::image {
namespace {

// Of two shares of 255, rounded to the nearest.
uint8_t product(uint32_t one, uint32_t other) {
  const uint32_t scaled = (one * other) + 128;
  return static_cast<uint8_t>((scaled + (scaled >> 8U)) >> 8U);
}

}  // namespace

Scratch take_scratch(size_t bytes) {
  thread_local BufferPool pool(32 * kMiB);
  return std::reinterpret_pointer_cast<uint8_t>(pool.acquire(bytes));
}

void lay_over_white(const uint8_t* rgba, size_t pixels, uint8_t* rgb) {
  for (; pixels > 0; --pixels, rgba += 4, rgb += kPixelBytes) {
    const uint32_t alpha = rgba[3];
    for (size_t channel = 0; channel < kPixelBytes; ++channel)
      rgb[channel] = static_cast<uint8_t>(255 - product(255 - rgba[channel], alpha));
  }
}

void print_inks(const uint8_t* inverted_cmyk, size_t pixels, uint8_t* rgb) {
  for (; pixels > 0; --pixels, inverted_cmyk += 4, rgb += kPixelBytes) {
    const uint32_t light = inverted_cmyk[3];
    for (size_t channel = 0; channel < kPixelBytes; ++channel)
      rgb[channel] = product(inverted_cmyk[channel], light);
  }
}

}  // namespace headrace::media::image
