// One of FFmpeg's decoders: on the caller's thread, bit-exact, and set to conceal no damage.
#pragma once

#include "media/ffmpeg/library.h"

namespace headrace::media::ffmpeg {

class Decoder {
 public:
  // Throws kUnsupported if this FFmpeg lacks the codec.
  explicit Decoder(const AVStream& stream);

  AVCodecContext& context() { return *context_; }

  // Gives `take` each frame that is ready, and returns FFmpeg's result, for `fail`. A null packet
  // brings out all that is held, and then only `reset` lets it go on.
  template <typename Take>
  [[nodiscard]] int decode(const AVPacket* packet, const Take& take) {
    int result = send(packet);
    while (result >= 0 && (result = receive()) >= 0) take(*frame_);
    return result == AVERROR(EAGAIN) || result == AVERROR_EOF ? 0 : result;
  }

  void reset() { library().avcodec_flush_buffers(context_.get()); }

 private:
  int send(const AVPacket* packet);
  int receive();

  Owned<AVCodecContext> context_;
  Owned<AVFrame> frame_;
};

bool has_decoder(const AVStream& stream);
bool is_damaged(const AVFrame& frame);

}  // namespace headrace::media::ffmpeg
