#include "media/ffmpeg/colours.h"

#include <algorithm>

#include "base/error.h"

namespace headrace::media::ffmpeg {
namespace {

constexpr int64_t kWhole = 10'000;
constexpr int kExtraBits = ColourMatrix::kSampleBits - 8;

// The shares of red and blue in luma, out of kWhole.
std::pair<int64_t, int64_t> luma_shares(AVColorSpace space) {
  switch (space) {
    case AVCOL_SPC_BT709:
      return {2126, 722};
    case AVCOL_SPC_FCC:
      return {3000, 1100};
    case AVCOL_SPC_SMPTE240M:
      return {2120, 870};
    case AVCOL_SPC_BT2020_NCL:
    case AVCOL_SPC_BT2020_CL:
      return {2627, 593};
    default:
      return {2990, 1140};
  }
}

// What brings `range` to 255, times a fraction.
int32_t gain(int64_t range, int64_t numerator = 1, int64_t denominator = 1) {
  const int64_t divisor = range * denominator;
  return static_cast<int32_t>((((numerator * 255) << ColourMatrix::kFractionBits) + (divisor / 2)) /
                              divisor);
}

int64_t full_range(const Plane& plane) {
  return (((int64_t{1} << plane.bits) - 1) << ColourMatrix::kSampleBits) >> plane.bits;
}

bool has_palette(const AVFrame& frame) { return frame.format == AV_PIX_FMT_PAL8; }

Plane unpack(const AVFrame& frame, int component, std::vector<uint16_t>& scratch) {
  const AVPixFmtDescriptor& layout = layout_of(frame);
  const int width = AV_CEIL_RSHIFT(frame.width, component > 0 ? layout.log2_chroma_w : 0);
  const int height = AV_CEIL_RSHIFT(frame.height, component > 0 ? layout.log2_chroma_h : 0);
  const int source = has_palette(frame) ? 0 : component;
  const int bits = layout.comp[source].depth;
  scratch.resize(static_cast<size_t>(width) * height);
  std::array<const uint8_t*, 4> data = {frame.data[0], frame.data[1], frame.data[2], frame.data[3]};
  for (int row = 0; row < height; ++row) {
    library().av_read_image_line2(&scratch[static_cast<size_t>(row) * width], data.data(),
                                  frame.linesize, &layout, 0, row, source, width, 0, 2);
  }
  if (has_palette(frame))
    for (uint16_t& value : scratch) value = frame.data[1][(4 * value) + 2 - component];
  if (frame.format == AV_PIX_FMT_MONOWHITE)
    for (uint16_t& value : scratch) value ^= 1U;
  auto* bytes = reinterpret_cast<uint8_t*>(scratch.data());
  if (bits > 8) return {bytes, ptrdiff_t{2} * width, bits};
  for (size_t at = 0; at < scratch.size(); ++at) bytes[at] = static_cast<uint8_t>(scratch[at]);
  return {bytes, width, bits};
}

}  // namespace

const AVPixFmtDescriptor& layout_of(const AVFrame& frame) {
  constexpr uint64_t kOdd = AV_PIX_FMT_FLAG_FLOAT | AV_PIX_FMT_FLAG_BAYER | AV_PIX_FMT_FLAG_HWACCEL;
  const AVPixFmtDescriptor* layout =
      library().av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  if (layout == nullptr || (layout->flags & kOdd) != 0 || layout->comp[0].depth > 16 ||
      std::string_view(layout->name).starts_with("xyz")) {
    throw Error(Code::kInvalid, "its pixels are {}, not integers of grey, YUV or RGB",
                layout != nullptr ? layout->name : "unknown");
  }
  return *layout;
}

std::vector<Plane> planes_of(const AVFrame& frame, std::array<std::vector<uint16_t>, 3>& scratch) {
  const AVPixFmtDescriptor& layout = layout_of(frame);
  constexpr uint64_t kIndirect =
      AV_PIX_FMT_FLAG_BE | AV_PIX_FMT_FLAG_BITSTREAM | AV_PIX_FMT_FLAG_PAL;
  const int count = layout.nb_components >= 3 || has_palette(frame) ? 3 : 1;
  std::vector<Plane> planes;
  for (int component = 0; component < count; ++component) {
    const AVComponentDescriptor& place = layout.comp[component];
    const bool is_plane = (layout.flags & kIndirect) == 0 && place.depth >= 8 && place.shift == 0 &&
                          place.step == (place.depth + 7) / 8;
    planes.push_back(is_plane
                         ? Plane{frame.data[place.plane], frame.linesize[place.plane], place.depth}
                         : unpack(frame, component, scratch[component]));
  }
  return planes;
}

ColourMatrix matrix_of(const AVFrame& frame, std::span<const Plane> planes) {
  ColourMatrix matrix;
  const AVPixFmtDescriptor& layout = layout_of(frame);
  if ((layout.flags & AV_PIX_FMT_FLAG_RGB) != 0 || has_palette(frame)) {
    for (size_t colour = 0; colour < 3; ++colour)
      matrix.gains[colour][colour] = gain(full_range(planes[colour]));
    return matrix;
  }
  const bool is_grey = planes.size() == 1;
  const bool is_full = is_grey || frame.color_range == AVCOL_RANGE_JPEG ||
                       std::string_view(layout.name).starts_with("yuvj");
  const int32_t luma = gain(is_full ? full_range(planes[0]) : 219 << kExtraBits);
  matrix.gains = {{{luma}, {luma}, {luma}}};
  if (is_grey) return matrix;

  matrix.zeros = {is_full ? 0 : 16 << kExtraBits, 128 << kExtraBits, 128 << kExtraBits};
  const int64_t range = is_full ? full_range(planes[1]) : 224 << kExtraBits;
  const auto [red, blue] = luma_shares(frame.colorspace);
  const int64_t green = kWhole - red - blue;
  matrix.gains[0][2] = gain(range, 2 * (kWhole - red), kWhole);
  matrix.gains[1][1] = -gain(range, 2 * (kWhole - blue) * blue, kWhole * green);
  matrix.gains[1][2] = -gain(range, 2 * (kWhole - red) * red, kWhole * green);
  matrix.gains[2][1] = gain(range, 2 * (kWhole - blue), kWhole);
  return matrix;
}

}  // namespace headrace::media::ffmpeg
