// A frame's three components, whatever its pixel format, and how they become RGB.
#pragma once

#include <array>
#include <vector>

#include "media/ffmpeg/library.h"

namespace headrace::media::ffmpeg {

// Of uint8 if it has up to 8 bits, and otherwise of uint16.
struct Plane {
  const uint8_t* data = nullptr;
  ptrdiff_t stride = 0;  // In bytes.
  int bits = 8;
};

// Throws kInvalid for floats, mosaics and the like.
const AVPixFmtDescriptor& layout_of(const AVFrame& frame);

// Y, U and V; or R, G and B; or grey alone. Alpha is dropped. Those that the frame does not hold
// as planes are unpacked into `scratch`.
std::vector<Plane> planes_of(const AVFrame& frame, std::array<std::vector<uint16_t>, 3>& scratch);

// It takes components that are shifted to have kSampleBits, and gives 8 bits and kFractionBits.
struct ColourMatrix {
  static constexpr int kSampleBits = 14;
  static constexpr int kFractionBits = 20;

  std::array<std::array<int32_t, 3>, 3> gains{};  // For R, G and B, of each component.
  std::array<int32_t, 3> zeros{};                 // Of each component.
};

// A frame that names no matrix, or one that is not a plain weighting of R, G and B, gets BT.601's.
ColourMatrix matrix_of(const AVFrame& frame, std::span<const Plane> planes);

}  // namespace headrace::media::ffmpeg
