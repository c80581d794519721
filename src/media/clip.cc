#include "media/clip.h"

#include "media/ffmpeg/decoder.h"
#include "media/ffmpeg/endings.h"
#include "media/ffmpeg/frames.h"
#include "media/ffmpeg/probe_sound.h"
#include "media/ffmpeg/probe_video.h"
#include "media/ffmpeg/samples.h"

namespace headrace::media {
namespace {

Probe probe_tracks(const Input& input) {
  ffmpeg::VideoTrack video(input);
  ffmpeg::check_ending(input, video.demuxer().container());
  const AVStream* sound = video.demuxer().first_stream(AVMEDIA_TYPE_AUDIO);
  if (video.demuxer().stream() == nullptr) {
    if (sound == nullptr) throw Error(Code::kInvalid, "it has neither video nor sound");
    return ffmpeg::probe_sound(input);
  }
  // Its frames are of use even if its sound is in a codec that nothing here decodes.
  const bool has_sound = sound != nullptr && ffmpeg::has_decoder(*sound);
  Probe probe = ffmpeg::probe_video(video);
  if (has_sound) ffmpeg::probe_sound_track(input, probe.facts);
  return probe;
}

}  // namespace

Probe probe_clip(const Input& input) {
  Probe probe = probe_tracks(input);
  if (probe.facts.duration_us > kLongestClip) {
    throw Error(Code::kInvalid, "it lasts {} seconds, and the limit is {}",
                probe.facts.duration_us / kSecond, kLongestClip / kSecond);
  }
  return probe;
}

void decode_video(const Input& input, const Job& job, const Timeline& timeline,
                  std::span<char> out) {
  ffmpeg::extract_frames(input, job, timeline, out);
}

void decode_audio(const Input& input, const Job& job, std::span<char> out) {
  ffmpeg::extract_samples(input, job, out);
}

const std::string& clip_decoder_id(Kind kind) {
  static const std::string video = ffmpeg::identity(Kind::kVideo);
  static const std::string audio = ffmpeg::identity(Kind::kAudio);
  return kind == Kind::kAudio ? audio : video;
}

}  // namespace headrace::media
