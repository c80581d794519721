#include "media/ffmpeg/decoder.h"

#include <cerrno>

#include "base/error.h"

namespace headrace::media::ffmpeg {
namespace {

// Decoders check a size whose rows they have padded.
constexpr int64_t kMostPaddedPixels = kMostFramePixels + (uint64_t{128} * kLongestSide);

const AVCodec* software_decoder(AVCodecID id) {
  const AVCodec* codec = library().avcodec_find_decoder(id);
  if (codec == nullptr ||
      (codec->capabilities & (AV_CODEC_CAP_HARDWARE | AV_CODEC_CAP_HYBRID)) != 0)
    return nullptr;
  // FFmpeg's own decoder of AV1 only drives hardware.
  return std::string_view(codec->name) == "av1" ? nullptr : codec;
}

}  // namespace

Decoder::Decoder(const AVStream& stream) : frame_(own(library().av_frame_alloc())) {
  const Library& av = library();
  const AVCodecID id = stream.codecpar->codec_id;
  if (id == AV_CODEC_ID_NONE) throw Error(Code::kInvalid, "its codec is unknown");
  const AVCodec* codec = software_decoder(id);
  if (codec == nullptr) {
    throw Error(Code::kUnsupported, "this host's FFmpeg has no decoder of {}",
                av.avcodec_get_name(id))
        .with_hint("install a fuller build of FFmpeg, or encode the clip as H.264 and AAC");
  }
  context_ = own(av.avcodec_alloc_context3(codec));
  if (av.avcodec_parameters_to_context(context_.get(), stream.codecpar) < 0) throw std::bad_alloc();
  context_->pkt_timebase = stream.time_base;
  context_->thread_count = 1;
  context_->max_pixels = kMostPaddedPixels;
  context_->flags |= AV_CODEC_FLAG_BITEXACT;
  // Crops a frame's left edge even where that misaligns its rows.
  context_->flags |= AV_CODEC_FLAG_UNALIGNED;
  context_->idct_algo = FF_IDCT_SIMPLE;
  context_->err_recognition = AV_EF_EXPLODE;
  // Encoders of other codecs are known to write wrong checksums.
  if (id == AV_CODEC_ID_FLAC) context_->err_recognition |= AV_EF_CRCCHECK;
  // Or it guesses how far frames are reordered, and drops some each time that it guessed too low.
  if (id == AV_CODEC_ID_H264) context_->strict_std_compliance = FF_COMPLIANCE_STRICT;
  errno = 0;
  if (const int result = av.avcodec_open2(context_.get(), codec, nullptr); result < 0)
    fail(result, fmt::format("its {} parameters are damaged", av.avcodec_get_name(id)));
}

int Decoder::send(const AVPacket* packet) {
  errno = 0;
  return library().avcodec_send_packet(context_.get(), packet);
}

int Decoder::receive() { return library().avcodec_receive_frame(context_.get(), frame_.get()); }

bool has_decoder(const AVStream& stream) {
  return software_decoder(stream.codecpar->codec_id) != nullptr;
}

bool is_damaged(const AVFrame& frame) {
  return frame.decode_error_flags != 0 || (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0;
}

}  // namespace headrace::media::ffmpeg
