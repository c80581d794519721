// A clip's first sound track, decoded, less what its encoder added at the start.
#pragma once

#include <optional>

#include "media/ffmpeg/decoder.h"
#include "media/ffmpeg/demuxer.h"

namespace headrace::media::ffmpeg {

class SoundTrack {
 public:
  // It is given frames whose rate and channels are within the limits, and of one rate.
  using Take = std::function<void(const AVFrame&)>;

  // Throws kInvalid if there is none. `input` must outlive this.
  explicit SoundTrack(const Input& input);

  Demuxer& demuxer() { return demuxer_; }
  const AVStream& stream() const { return *demuxer_.stream(); }

  // Decodes one packet, or at the end gives what is left and returns false.
  bool advance(const Take& take) { return decode(demuxer_.read(), take); }
  // The same, for a packet that has been read from `demuxer`.
  bool decode(const AVPacket* packet, const Take& take);

  // Whether its timestamps count samples, and each packet decodes alone to the same ones.
  bool can_seek_exactly() const;
  bool seek(int64_t tick);
  // Passes over up to `samples` without decoding them, where that changes none that follow, and
  // returns how many. The frames that then come before `samples` are not to be used.
  int64_t skim(int64_t samples);

  // Zero until a frame has come out.
  uint32_t rate() const { return rate_; }

 private:
  void check(const AVFrame& frame);
  std::string damage() const;

  Demuxer demuxer_;
  Decoder decoder_;
  uint32_t rate_ = 0;
  int64_t last_byte_ = 0;
};

void check_sound(int64_t rate, int64_t channels);

// `ticks` of `base`, as the nearest number of samples. It saturates far past the longest clip.
int64_t to_samples(Int128 ticks, AVRational base, uint64_t rate);

}  // namespace headrace::media::ffmpeg
