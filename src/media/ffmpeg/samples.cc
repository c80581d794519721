#include "media/ffmpeg/samples.h"

#include <algorithm>
#include <cmath>

#include "base/interrupt.h"
#include "media/ffmpeg/mixer.h"
#include "media/ffmpeg/resampler.h"
#include "media/ffmpeg/sound_track.h"
#include "media/ffmpeg/video_track.h"

namespace headrace::media::ffmpeg {
namespace {

constexpr uint64_t kBlockSamples = 8192;
// FLAC's largest frame. Its last one cannot be sought.
constexpr int64_t kSeekMarginSamples = 65'536;

// The track's samples at its own rate, mixed, with silence before, between and after them.
class Tape {
 public:
  Tape(const Input& input, uint32_t channels) : input_(input), held_(channels) { rewind(); }

  uint32_t rate() const { return track_->rate(); }
  // Known once `hold` has been asked for samples past it.
  std::optional<int64_t> end() const { return is_at_end_ ? std::optional(next_) : std::nullopt; }

  // Before any `hold`.
  void skip_to(int64_t position) {
    if (position < 2 * kSeekMarginSamples || is_at_end_) return;
    if (!track_->can_seek_exactly()) {
      next_ += track_->skim(position - next_);
      return;
    }
    waiting_.clear();
    const int64_t length = track_->stream().duration;
    const int64_t aim = (length > 0 ? std::min(position, length) : position) - kSeekMarginSamples;
    is_adrift_ = true;
    if (aim > 0 && track_->seek(origin_ + aim)) listen();
    if (waiting_.empty() || waiting_.front().start > position) rewind();
  }

  // Each channel then starts with these samples. Neither end may fall from one call to the next.
  const Channels& hold(int64_t from, int64_t to) {
    const int64_t kept = std::max<int64_t>(held_to_ - from, 0);
    for (std::vector<float>& channel : held_) channel.erase(channel.begin(), channel.end() - kept);
    held_to_ = std::max(held_to_, from);
    while (held_to_ < to) {
      listen();
      const int64_t start = waiting_.empty() ? to : std::min(waiting_.front().start, to);
      if (start > held_to_) {
        for (std::vector<float>& channel : held_)
          channel.resize(channel.size() + (start - held_to_));
        held_to_ = start;
        continue;
      }
      const AVFrame& frame = *waiting_.front().frame;
      if (start + frame.nb_samples > held_to_) {
        mix(frame,
            {static_cast<uint64_t>(held_to_ - start), static_cast<uint64_t>(frame.nb_samples)},
            held_);
        held_to_ = start + frame.nb_samples;
      }
      waiting_.pop_front();
    }
    return held_;
  }

 private:
  struct Placed {
    int64_t start;
    Owned<AVFrame> frame;
  };

  struct VideoStart {
    int64_t tick;
    AVRational base;
  };

  void rewind() {
    track_ = std::make_unique<SoundTrack>(input_);
    if (track_->demuxer().first_stream(AVMEDIA_TYPE_VIDEO) != nullptr) {
      VideoTrack video(input_);
      if (video.demuxer().stream() != nullptr)
        video_start_ = {first_stamp(video).value_or(0), video.stream().time_base};
    }
    waiting_.clear();
    next_ = 0;
    is_started_ = is_adrift_ = is_at_end_ = false;
    listen();
    if (waiting_.empty()) throw Error(Code::kInvalid, "its sound has no samples");
  }

  // Until a frame waits, or the track ends.
  void listen() {
    while (waiting_.empty() && !is_at_end_) {
      is_at_end_ = !track_->advance([this](const AVFrame& frame) {
        const int64_t start = place(frame);
        waiting_.push_back({start, own(library().av_frame_clone(&frame))});
        next_ = start + frame.nb_samples;
        is_started_ = true;
        is_adrift_ = false;
      });
    }
  }

  int64_t place(const AVFrame& frame) {
    if (frame.pts == AV_NOPTS_VALUE) return is_adrift_ ? int64_t{1} << 60U : next_;
    const int64_t time = to_samples(frame.pts, track_->stream().time_base, rate());
    if (!is_started_)
      origin_ = video_start_ ? to_samples(video_start_->tick, video_start_->base, rate()) : time;
    const int64_t stamped = time - origin_;
    if (!is_started_ || is_adrift_) return stamped;
    // Counting on past a lost frame would give other samples than seeking past it.
    if (stamped != next_ && track_->can_seek_exactly())
      throw Error(Code::kInvalid, "its sound is damaged near sample {}", next_);
    return video_start_ && stamped - next_ > rate() / 10 ? stamped : next_;
  }

  const Input& input_;
  std::unique_ptr<SoundTrack> track_;
  std::optional<VideoStart> video_start_;
  int64_t origin_ = 0;  // The time of sample 0, in samples.
  int64_t next_ = 0;    // After the last sample decoded.
  bool is_started_ = false;
  bool is_adrift_ = false;  // It has sought, and the next frame will say where to.
  bool is_at_end_ = false;
  std::deque<Placed> waiting_;
  Channels held_;
  int64_t held_to_ = -(int64_t{1} << 60U);
};

// Its weights cost more than a short sound does, and a dataset has few rates.
const Resampler& resampler_for(uint32_t from_rate, uint32_t to_rate) {
  thread_local std::optional<Resampler> last;
  if (!last || !last->converts(from_rate, to_rate)) last.emplace(from_rate, to_rate);
  return *last;
}

}  // namespace

void extract_samples(const Input& input, const Job& job, std::span<char> out) {
  Tape tape(input, job.channels);
  const Resampler resampler = resampler_for(tape.rate(), job.rate);
  tape.skip_to(resampler.first_input(job.samples.begin));
  const std::span all(reinterpret_cast<float*>(out.data()), out.size() / sizeof(float));
  const uint64_t block = std::min(kBlockSamples, resampler.results_before(kBlockSamples));
  for (uint64_t first = job.samples.begin; first < job.samples.end; first += block) {
    check_interrupt();
    const uint64_t count = std::min(block, job.samples.end - first);
    const Channels& held =
        tape.hold(resampler.first_input(first), resampler.first_input(first + count - 1) +
                                                    static_cast<int64_t>(resampler.taps()));
    const std::optional<int64_t> end = tape.end();
    const uint64_t last = end ? resampler.results_before(std::max<int64_t>(*end, 0)) : kNever;
    const uint64_t sounding = std::clamp(last, first, first + count) - first;
    for (uint32_t channel = 0; channel < job.channels; ++channel) {
      const std::span<float> part =
          all.subspan((channel * job.samples.size()) + (first - job.samples.begin), count);
      resampler.resample(held[channel].data(), first, part.first(sounding));
      std::ranges::fill(part.subspan(sounding), 0.0F);
      if (std::ranges::count_if(part, [](float value) { return !std::isfinite(value); }) > 0)
        throw Error(Code::kInvalid, "its sound has samples that are not finite numbers");
    }
  }
}

}  // namespace headrace::media::ffmpeg
