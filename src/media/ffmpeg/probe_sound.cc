#include "media/ffmpeg/probe_sound.h"

#include "media/ffmpeg/sound_track.h"

namespace headrace::media::ffmpeg {
namespace {

// An MP3's header may count its own frame, and does count what the encoder added at both ends.
constexpr int64_t kMp3Slack = 4 * 1152;

// What has come out of the decoder.
struct Heard {
  uint32_t channels = 0;
  int64_t first_tick = AV_NOPTS_VALUE;
  int64_t samples = 0;

  SoundTrack::Take listener() {
    return [this](const AVFrame& frame) {
      if (channels == 0) {
        channels = frame.ch_layout.nb_channels;
        first_tick = frame.pts;
      }
      samples += frame.nb_samples;
    };
  }
};

Heard hear_first(SoundTrack& track) {
  Heard heard;
  while (track.advance(heard.listener()) && heard.channels == 0) {
  }
  return heard;
}

int64_t padding_of(const AVPacket& packet) {
  size_t bytes = 0;
  const uint8_t* skips =
      library().av_packet_get_side_data(&packet, AV_PKT_DATA_SKIP_SAMPLES, &bytes);
  return bytes >= 8 ? load<uint32_t>(reinterpret_cast<const char*>(skips) + 4) : 0;
}

// Reads the remaining packets.
std::optional<int64_t> samples_by_times(SoundTrack& track, const Heard& heard) {
  if (heard.first_tick == AV_NOPTS_VALUE) return std::nullopt;
  const std::string_view container = track.demuxer().container();
  const Owned<AVPacket> last = own(library().av_packet_alloc());
  int64_t padding = 0;
  while (AVPacket* packet = track.demuxer().read()) {
    if (packet->pts == AV_NOPTS_VALUE || packet->pts < last->pts || packet->duration <= 0 ||
        (packet->flags & AV_PKT_FLAG_CORRUPT) != 0)
      return std::nullopt;
    // It may span packets, which cannot be decoded alone.
    if (container == "mp3") padding += padding_of(*packet);
    std::swap(*last, *packet);
  }
  if (last->size == 0) return heard.samples;
  const AVRational tick = track.stream().time_base;
  Heard ending{.samples = to_samples(last->duration, tick, track.rate())};
  // Only its checksum shows that a FLAC's last frame is whole. And containers disagree on whether
  // a duration counts padding.
  if (container == "flac" || (padding == 0 && padding_of(*last) > 0)) {
    ending = {};
    track.decode(last.get(), ending.listener());
  }
  const int64_t before = to_samples(Int128{last->pts} - heard.first_tick, tick, track.rate());
  return before + ending.samples - padding;
}

int64_t samples_by_decoding(const Input& input) {
  SoundTrack track(input);
  Heard heard;
  while (track.advance(heard.listener()))
    if (std::cmp_greater(heard.samples, kLongestClip / kSecond * track.rate())) break;
  return heard.samples;
}

void check_promise(SoundTrack& track, int64_t samples) {
  const std::string_view container = track.demuxer().container();
  const AVStream& stream = track.stream();
  if ((container != "flac" && container != "mp3") || stream.duration == AV_NOPTS_VALUE) return;
  const int64_t promised = to_samples(stream.duration, stream.time_base, track.rate());
  if (samples + (container == "mp3" ? kMp3Slack : 0) < promised)
    throw Error(Code::kInvalid, "it is cut short: it has {} of {} samples", samples, promised);
}

}  // namespace

Probe probe_sound(const Input& input) {
  SoundTrack track(input);
  const Heard heard = hear_first(track);
  if (heard.channels == 0) throw Error(Code::kInvalid, "its sound has no samples");
  const std::optional<int64_t> timed = samples_by_times(track, heard);
  const int64_t samples = timed && *timed > 0 ? *timed : samples_by_decoding(input);
  check_promise(track, samples);
  // Rounded up, so that the duration times the rate, rounded down, is the samples.
  const uint64_t duration_us = divide_up(samples * kSecond, track.rate());
  return {.kind = Kind::kAudio,
          .format = library().avcodec_get_name(track.stream().codecpar->codec_id),
          .facts = {.duration_us = duration_us, .rate = track.rate(), .channels = heard.channels}};
}

void probe_sound_track(const Input& input, Facts& facts) {
  SoundTrack track(input);
  facts.channels = hear_first(track).channels;
  facts.rate = track.rate();
}

}  // namespace headrace::media::ffmpeg
