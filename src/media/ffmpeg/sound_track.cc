#include "media/ffmpeg/sound_track.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace headrace::media::ffmpeg {
namespace {

const AVStream& sound_of(const Demuxer& demuxer) {
  if (demuxer.stream() == nullptr) throw Error(Code::kInvalid, "it has no sound");
  return *demuxer.stream();
}

bool is_pcm(const AVStream& stream) {
  return std::string_view(library().avcodec_get_name(stream.codecpar->codec_id))
      .starts_with("pcm_");
}

}  // namespace

SoundTrack::SoundTrack(const Input& input)
    : demuxer_(input, AVMEDIA_TYPE_AUDIO), decoder_(sound_of(demuxer_)) {}

bool SoundTrack::decode(const AVPacket* packet, const Take& take) {
  if (packet != nullptr) {
    last_byte_ = std::max(last_byte_, packet->pos);
    // A WAV that was written to a pipe has no length, so its last packet seems short.
    if ((packet->flags & AV_PKT_FLAG_CORRUPT) != 0 && !is_pcm(stream()))
      fail(AVERROR_INVALIDDATA, damage());
  }
  const int result = decoder_.decode(packet, [&](const AVFrame& frame) {
    check(frame);
    take(frame);
  });
  if (result >= 0) return packet != nullptr;
  // Tags of many kinds follow an MP3's last frame, and come as one more packet.
  if (demuxer_.container() == "mp3" && result == AVERROR_INVALIDDATA && errno != ENOMEM &&
      rate_ != 0 && demuxer_.read() == nullptr)
    return false;
  fail(result, damage());
}

void SoundTrack::check(const AVFrame& frame) {
  if (is_damaged(frame)) fail(AVERROR_INVALIDDATA, damage());
  check_sound(frame.sample_rate, frame.ch_layout.nb_channels);
  if (rate_ == 0) rate_ = frame.sample_rate;
  if (std::cmp_not_equal(rate_, frame.sample_rate)) {
    throw Error(Code::kInvalid, "its sound changes from {} to {} Hz near byte {}", rate_,
                frame.sample_rate, last_byte_);
  }
}

std::string SoundTrack::damage() const {
  return fmt::format("its sound is damaged or cut short near byte {}", last_byte_);
}

bool SoundTrack::can_seek_exactly() const {
  const AVRational tick = stream().time_base;
  const std::string_view container = demuxer_.container();
  // An edit list may cut an MP4's track anywhere, and Ogg's timestamps are a page's.
  if (demuxer_.has_fixed_stamps() || container == "ogg") return false;
  return (container == "flac" || is_pcm(stream())) && tick.num == 1 &&
         std::cmp_equal(tick.den, rate_);
}

bool SoundTrack::seek(int64_t tick) {
  decoder_.reset();
  return demuxer_.seek(tick);
}

int64_t SoundTrack::skim(int64_t samples) {
  // A frame of MP3 borrows bits from at most 23 before it. AAC's and Opus's depend on all before.
  constexpr int64_t kRunUp = 48 * 1152;
  if (demuxer_.container() != "mp3" || samples <= kRunUp) return 0;
  decoder_.reset();
  int64_t passed = 0;
  while (passed < samples - kRunUp) {
    const AVPacket* packet = demuxer_.read();
    if (packet == nullptr) break;
    passed += to_samples(packet->duration, stream().time_base, rate_);
  }
  return passed;
}

void check_sound(int64_t rate, int64_t channels) {
  if (rate >= 1 && rate <= int64_t{kHighestRate} && channels >= 1 &&
      channels <= int64_t{kMostChannels})
    return;
  throw Error(Code::kInvalid, "its sound has {} channels at {} Hz, and the limits are {} and {} Hz",
              channels, rate, kMostChannels, format_count(kHighestRate));
}

int64_t to_samples(Int128 ticks, AVRational base, uint64_t rate) {
  const Int128 denominator = std::max(base.den, 1);
  const Int128 size =
      (((ticks < 0 ? -ticks : ticks) * base.num * rate) + (denominator / 2)) / denominator;
  const auto samples = static_cast<int64_t>(std::min(size, Int128{1} << 40U));
  return ticks < 0 ? -samples : samples;
}

}  // namespace headrace::media::ffmpeg
