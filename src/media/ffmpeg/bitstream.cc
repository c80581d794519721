#include "media/ffmpeg/bitstream.h"

#include <charconv>

namespace headrace::media::ffmpeg {
namespace {

constexpr unsigned kSlice = 1;
constexpr unsigned kIdrSlice = 5;

std::string_view bytes_of(const AVPacket& packet) {
  return {reinterpret_cast<const char*>(packet.data), static_cast<size_t>(packet.size)};
}

unsigned type_of(uint8_t header) { return header & 0x1fU; }

// The first byte of the first NAL unit of H.264 that holds a slice.
std::optional<uint8_t> slice_header(const AVCodecParameters& codec, const AVPacket& packet) {
  const bool has_lengths = codec.extradata_size > 4 && codec.extradata[0] == 1;
  const size_t prefix = has_lengths ? (codec.extradata[4] & 3U) + 1 : 3;
  const std::string_view bytes = bytes_of(packet);
  for (size_t at = 0; at < bytes.size();) {
    if (!has_lengths) at = bytes.find(std::string_view("\0\0\1", 3), at);
    if (at == std::string_view::npos || at + prefix >= bytes.size()) break;
    const uint8_t header = packet.data[at + prefix];
    if (type_of(header) >= kSlice && type_of(header) <= kIdrSlice) return header;
    size_t length = 0;
    for (size_t byte = 0; has_lengths && byte < prefix; ++byte)
      length = (length << 8U) | packet.data[at + byte];
    at += prefix + length;
  }
  return std::nullopt;
}

}  // namespace

bool may_skip(const AVCodecParameters& codec, const AVPacket& packet) {
  if (codec.codec_id == AV_CODEC_ID_H264) {
    const std::optional<uint8_t> header = slice_header(codec, packet);
    return header && (*header & 0x60U) == 0;
  }
  // HEVC's mark speaks only for the picture's own temporal layer, so there must be just one.
  if (codec.codec_id == AV_CODEC_ID_HEVC) {
    return codec.extradata_size > 22 && codec.extradata[0] == 1 &&
           ((codec.extradata[21] >> 3U) & 7U) == 1;
  }
  return codec.codec_id == AV_CODEC_ID_MPEG2VIDEO;
}

bool is_open_h264_keyframe(const AVCodecParameters& codec, const AVPacket& packet) {
  return codec.codec_id == AV_CODEC_ID_H264 &&
         type_of(slice_header(codec, packet).value_or(0)) != kIdrSlice;
}

std::optional<int> x264_version(const AVPacket& first) {
  constexpr std::string_view kSignature = "x264 - core ";
  const std::string_view bytes = bytes_of(first);
  const size_t at = bytes.find(kSignature);
  if (at == std::string_view::npos) return std::nullopt;
  int version = 0;
  std::from_chars(bytes.data() + at + kSignature.size(), bytes.data() + bytes.size(), version);
  return version > 0 ? std::optional(version) : std::nullopt;
}

}  // namespace headrace::media::ffmpeg
